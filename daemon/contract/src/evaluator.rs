//! Verdicts: the strictest of the contract, the policy and the built-in layer.

use realm_proto::bytes::Raw;
use realm_proto::{Access, Layer, Verdict};
use serde::{Deserialize, Serialize};

use crate::automaton::{Automaton, Position};
use crate::builtin::{self, Guard, GuardKind, Role};
use crate::glob::{Rank, SLASH, Token, symbols};
use crate::transitions::Transitions;
use crate::{Contract, Defaults, Glob, Rule};

/// Everything that a verdict depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sources {
    pub contract: Contract,
    /// The workspace, relative to the parent whose contract is in force. Empty for its own.
    pub workspace_in_contract: Raw,
    pub policy_rules: Vec<Rule>,
    pub credential_allow: Vec<Glob>,
    pub guards: Vec<Guard>,
    /// For a file system that ignores case.
    pub ignore_case: bool,
}

/// A directory is no credential and nothing runs it. All else is a `File`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
}

/// A verdict on one axis, and what decided it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ruling<'a> {
    pub verdict: Verdict,
    pub layer: Layer,
    /// None where a default decided.
    pub rule: Option<&'a str>,
    pub reason: Option<&'a str>,
    /// Set if the built-in layer decided.
    pub guard: Option<GuardKind>,
}

/// What every layer says of one path.
#[derive(Clone, Copy, Debug)]
pub struct Judgement<'a> {
    /// The stricter of contract and policy, in the order of [`Access::AXES`].
    written: [Ruling<'a>; 3],
    /// The built-in groups that match.
    protected: Option<Ruling<'a>>,
    credential: Option<Ruling<'a>>,
    auto_run: Option<Ruling<'a>>,
}

#[derive(Debug)]
pub struct Evaluator {
    automaton: Automaton,
    /// They start where the workspace's own path leaves the automaton.
    transitions: Transitions,
    patterns: Vec<Pattern>,
    /// For each node, the strictest write rule that can still match from it.
    write_rule_ahead: Vec<Option<u32>>,
    defaults: Defaults,
}

#[derive(Debug)]
enum Pattern {
    /// `below` marks the `GLOB/**` that a directory's name also stands as.
    Written { layer: Layer, rule: Rule, rank: Rank, below: bool },
    /// `anywhere` marks one that holds even among vendored files.
    Builtin { role: Role, text: String, anywhere: bool },
}

const BELOW: [Token; 2] = [Token::Literal(SLASH), Token::Anything];

impl Evaluator {
    pub fn new(sources: &Sources) -> Self {
        let mut prefix = sources.workspace_in_contract.as_bytes().to_vec();
        prefix.extend((!prefix.is_empty()).then_some(b'/'));
        let (mut automaton, mut patterns) = (Automaton::new(sources.ignore_case), Vec::new());
        let mut add = |from: &[u8], alternatives: &[Vec<Token>], tail: &[Token], pattern| {
            for tokens in alternatives {
                let head = symbols(from).map(Token::Literal);
                automaton.insert(head.chain(tokens.iter().chain(tail).copied()), patterns.len() as u32);
            }
            patterns.push(pattern);
        };

        let written = [
            (Layer::Contract, &[][..], &sources.contract.rules),
            (Layer::Policy, &prefix, &sources.policy_rules),
        ];
        for (layer, from, rules) in written {
            for rule in rules {
                let pattern = |below| Pattern::Written {
                    layer,
                    rule: rule.clone(),
                    rank: rule.glob.rank(below),
                    below,
                };
                let alternatives = rule.glob.alternatives();
                add(from, &alternatives, &[], pattern(false));
                if rule.glob.may_name_a_directory() {
                    add(from, &alternatives, &BELOW, pattern(true));
                }
            }
        }
        for &(role, globs) in builtin::TABLE {
            for &text in globs {
                let glob = Glob::try_from(text.to_owned()).expect("the built-in globs are valid");
                let anywhere = matches!(role, Role::Guards(guard) if guard == GuardKind::SelfProtection || guard.is_git());
                add(
                    &prefix,
                    &glob.alternatives(),
                    &[],
                    Pattern::Builtin { role, text: text.into(), anywhere },
                );
            }
        }
        for glob in &sources.credential_allow {
            let role = Role::Exempts(GuardKind::Credential);
            let pattern = || Pattern::Builtin { role, text: glob.to_string(), anywhere: true };
            add(&prefix, &glob.alternatives(), &[], pattern());
            if glob.may_name_a_directory() {
                add(&prefix, &glob.alternatives(), &BELOW, pattern());
            }
        }
        for guard in &sources.guards {
            let text = guard.path.to_string_lossy();
            let pattern = || Pattern::Builtin {
                role: Role::Guards(guard.kind),
                text: text.to_string(),
                anywhere: true,
            };
            let path = [symbols(guard.path.as_bytes()).map(Token::Literal).collect()];
            add(&prefix, &path, &[], pattern());
            if guard.subtree {
                add(&prefix, &path, if text.is_empty() { &BELOW[1..] } else { &BELOW }, pattern());
            }
        }

        let restriction = |id: u32| patterns[id as usize].ruling(Access::Write).map(|ruling| ruling.verdict);
        let write_rule_ahead =
            automaton.best_reachable(|id| restriction(id).filter(|&v| v != Verdict::Allow));
        let transitions = Transitions::from(automaton.advance(&automaton.start(), &prefix));
        Self { automaton, transitions, patterns, write_rule_ahead, defaults: sources.contract.defaults }
    }

    /// `path` is relative to the workspace, with no empty, `.` or `..` segment.
    pub fn judge(&self, path: &[u8], kind: Kind) -> Judgement<'_> {
        let matched = self.matching(path);
        let written = Access::AXES.map(|access| {
            let of = |layer, below| self.winner(&matched, layer, access, below);
            let layer = |layer| of(layer, false).stricter(of(layer, true));
            layer(Layer::Contract).stricter(layer(Layer::Policy))
        });
        let file = kind == Kind::File;
        Judgement {
            written,
            protected: self.guarding(&matched, |guard| guard == GuardKind::SelfProtection),
            credential: self.guarding(&matched, |guard| file && guard == GuardKind::Credential),
            auto_run: self.guarding(&matched, |guard| {
                (file || guard == GuardKind::GitObjects) && guard.verdict() == Verdict::Ask
            }),
        }
    }

    /// The rule that takes `path` for git's config, whatever else guards it.
    pub fn as_git_config(&self, path: &[u8]) -> Option<Ruling<'_>> {
        self.guarding(&self.matching(path), |guard| guard == GuardKind::GitConfig)
    }

    fn matching(&self, path: &[u8]) -> smallvec::SmallVec<[u32; 8]> {
        self.automaton.matches(&self.transitions.advance(&self.automaton, path)).collect()
    }

    fn winner(&self, matched: &[u32], wanted: Layer, access: Access, with_below: bool) -> Ruling<'_> {
        let ranked = matched.iter().filter_map(|&id| match &self.patterns[id as usize] {
            pattern @ Pattern::Written { layer, rank, below, .. }
                if *layer == wanted && (with_below || !below) =>
            {
                Some(((rank, id), pattern.ruling(access)?))
            }
            _ => None,
        });
        ranked
            .max_by_key(|(rank, _)| *rank)
            .map_or_else(|| self.default(wanted, access), |(_, ruling)| ruling)
    }

    fn default(&self, layer: Layer, access: Access) -> Ruling<'_> {
        let verdict = match (layer, access) {
            (Layer::Contract, Access::Read) => self.defaults.read,
            (Layer::Contract, Access::Write) => self.defaults.write,
            (Layer::Contract, Access::Execute) => self.defaults.execute,
            _ => Verdict::Allow,
        };
        Ruling { verdict, layer, rule: None, reason: None, guard: None }
    }

    fn guarding(&self, matched: &[u32], wanted: impl Fn(GuardKind) -> bool) -> Option<Ruling<'_>> {
        let applying = matched.iter().filter(|&&id| self.applies(id, matched));
        let rulings = applying.filter_map(|&id| self.patterns[id as usize].ruling(Access::Write));
        // git's config has a path that does not ask, so any other reason to ask comes first.
        rulings
            .filter(|ruling| ruling.guard.is_some_and(&wanted))
            .min_by_key(|ruling| matches!(ruling.guard, Some(GuardKind::GitConfig | GuardKind::GitPointer)))
    }

    /// False for a built-in guard that another of the `matched` patterns lifts.
    fn applies(&self, id: u32, matched: &[u32]) -> bool {
        let Pattern::Builtin { role: Role::Guards(guard), anywhere, .. } = self.patterns[id as usize] else {
            return true;
        };
        !matched.iter().any(|&other| match self.patterns[other as usize] {
            Pattern::Builtin { role: Role::Vendored, .. } => !anywhere,
            Pattern::Builtin { role, .. } => role == Role::Exempts(guard),
            Pattern::Written { .. } => false,
        })
    }

    fn inside(&self, folder: &[u8]) -> Position {
        let at_name = self.transitions.advance(&self.automaton, folder);
        if folder.is_empty() { at_name } else { self.automaton.advance(&at_name, b"/") }
    }

    /// True if no rule can tell what lies below one folder from what lies below the other.
    pub fn alike_below(&self, one: &[u8], other: &[u8]) -> bool {
        self.inside(one) == self.inside(other)
    }

    /// The strictest rule that restricts writes below `path` because of its name, as `ci/**` does
    /// below `ci`. A link there would let those files be written under another name.
    pub fn write_rule_below(&self, path: &[u8]) -> Option<Ruling<'_>> {
        let parent = self.inside(&path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]);
        let below = self.inside(path);
        let matched: Vec<u32> = self.automaton.matches(&below).collect();
        let by_name = below.iter().filter(|node| !parent.contains(node));
        let rules = by_name.filter_map(|&node| self.write_rule_ahead[node as usize]);
        let applying = rules.filter(|&id| self.applies(id, &matched));
        applying.filter_map(|id| self.patterns[id as usize].ruling(Access::Write)).reduce(Ruling::stricter)
    }
}

impl Pattern {
    fn ruling(&self, access: Access) -> Option<Ruling<'_>> {
        let (verdict, layer, rule, reason, guard) = match self {
            Self::Written { layer, rule, .. } => {
                (rule.verdict(access)?, *layer, rule.glob.as_str(), rule.explanation(), None)
            }
            Self::Builtin { role: Role::Guards(guard), text, .. } => {
                (guard.verdict(), Layer::Builtin, text.as_str(), Some(guard.reason()), Some(*guard))
            }
            Self::Builtin { .. } => return None,
        };
        Some(Ruling { verdict, layer, rule: Some(rule), reason, guard })
    }
}

impl<'a> Judgement<'a> {
    /// On a tie the contract is named before the policy, and the policy before the built-in layer.
    pub fn ruling(&self, access: Access) -> Ruling<'a> {
        let (written, builtin) = match access {
            Access::Read => (self.written[0], [self.credential, None, None]),
            Access::Write => (self.written[1], [self.protected, self.credential, self.auto_run]),
            Access::Execute | Access::Connect => (self.written[2], [None; 3]),
        };
        builtin.into_iter().flatten().fold(written, Ruling::stricter)
    }

    pub fn is_self_protected(&self) -> bool {
        self.protected.is_some()
    }

    /// The built-in rule that asks about writes, whether or not another decides.
    pub fn auto_run(&self) -> Option<Ruling<'a>> {
        self.auto_run
    }

    /// The verdicts if the credential rule steps aside, as it does where there is no secret.
    pub fn without_secret(self) -> Self {
        Self { credential: None, ..self }
    }
}

impl Ruling<'_> {
    /// `self` on a tie.
    pub fn stricter(self, other: Self) -> Self {
        if other.verdict > self.verdict { other } else { self }
    }
}
