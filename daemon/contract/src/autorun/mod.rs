//! Files that a shell, editor, agent or hook runner on the host acts on by itself.

mod tools;

use std::sync::OnceLock;

use crate::GlobSet;

/// Finds the row for a path. A path has no leading slash.
#[derive(Debug)]
pub struct Table {
    globs: GlobSet,
    /// In the order of `globs`.
    rows: Vec<Row>,
}

/// One kind of file that one tool acts on.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub glob: &'static str,
    pub tool: &'static str,
}

impl Table {
    /// Built at the first use, so a session that only reads never pays for it.
    pub fn get(ignore_case: bool) -> &'static Self {
        static TABLES: [OnceLock<Table>; 2] = [const { OnceLock::new() }; 2];
        TABLES[usize::from(ignore_case)].get_or_init(|| {
            let rows: Vec<Row> = tools::GLOBS.iter().map(|&glob| Row { glob, tool: "A tool" }).collect();
            Self { globs: GlobSet::new(rows.iter().map(|row| row.glob), ignore_case), rows }
        })
    }

    pub fn row(&self, path: &[u8]) -> Option<Row> {
        let index = self.globs.first_match(path)?;
        (!self.is_vendored(path)).then(|| self.rows[index])
    }

    /// A row that could match below `path` because of its name, as one does below `.vscode`.
    pub fn row_below(&self, path: &[u8]) -> Option<Row> {
        let index = self.globs.first_below(path)?;
        (!self.is_vendored(path)).then(|| self.rows[index])
    }

    /// True if every path below one folder has the same row as that path below the other.
    pub fn alike_below(&self, one: &[u8], other: &[u8]) -> bool {
        match (self.is_vendored(one), self.is_vendored(other)) {
            (false, false) => self.globs.alike_below(one, other),
            (one, other) => one && other,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.rows.iter().copied()
    }

    /// True at or below a folder of other people's packages. Such a name counts for nothing inside
    /// a folder that a tool loads whole: `.claude/skills/node_modules` is a skill like any other.
    fn is_vendored(&self, path: &[u8]) -> bool {
        let mut end = 0;
        for name in path.split(|&byte| byte == b'/') {
            end += name.len();
            if tools::VENDORED.iter().any(|vendored| vendored.as_bytes() == name) {
                return self.globs.alike_below(&path[..end], name);
            }
            end += 1;
        }
        false
    }
}

impl Row {
    /// One sentence: which tool acts on the file, and when.
    pub fn reason(&self) -> String {
        format!("{} on the host would act on this file unprompted.", self.tool)
    }

    /// If false, any bytes but blanks need a question.
    pub fn is_read_by_key(&self) -> bool {
        false
    }

    /// The settings in `content` that are not known to be harmless, each with its whole value.
    /// `None` if the file is opaque or does not parse, so that its bytes need an answer as a whole.
    pub fn settings(&self, content: &[u8]) -> Option<Vec<String>> {
        content.trim_ascii().is_empty().then(Vec::new)
    }
}
