//! Refuses an `allow` rule that is aimed at a built-in rule. It cannot lift one, so it would do nothing.

use realm_contract::{Evaluator, GuardKind, Kind, ParseError, Rule, Sources};
use realm_proto::{Access, Layer, Verdict, printable};

use super::Policy;

/// `in_force` gives the whole policy that these rules are a part of.
pub(super) fn check_allows(rules: &[Rule], in_force: impl FnOnce() -> Policy) -> Result<(), ParseError> {
    let axes = rules.iter().flat_map(|rule| [(rule, Access::Read), (rule, Access::Write)]);
    let allows = Vec::from_iter(axes.filter(|(rule, access)| rule.verdict(*access) == Some(Verdict::Allow)));
    if allows.is_empty() {
        return Ok(());
    }
    let evaluator = without_allows(in_force());
    for (rule, access) in allows {
        // A broad rule such as `src/**` has an example that no built-in rule covers.
        let examples = rule.glob.examples();
        let obstacles = examples.iter().map(|path| built_in_obstacle(&evaluator, path, access));
        if let Some([first, ..]) = obstacles.collect::<Option<Vec<_>>>().as_deref() {
            let (glob, Obstacle { rule: built_in, fix }) = (printable(rule.glob.as_str()), first);
            let cause =
                format!("`{access}: allow` for `{glob}` cannot lift the built-in rule `{built_in}`; {fix}");
            return Err(ParseError::new(rule.line, cause));
        }
    }
    Ok(())
}

/// Shows what each `allow` is up against. Where that is a rule of the policy's own, the `allow` has a use.
fn without_allows(Policy { mut rules, credential_allow, .. }: Policy) -> Evaluator {
    for verdict in rules.iter_mut().flat_map(|rule| [&mut rule.read, &mut rule.write]) {
        verdict.take_if(|verdict| *verdict == Verdict::Allow);
    }
    Evaluator::new(&Sources { policy_rules: rules, credential_allow, ..Sources::default() })
}

struct Obstacle<'a> {
    rule: &'a str,
    fix: &'static str,
}

fn built_in_obstacle<'a>(evaluator: &'a Evaluator, path: &str, access: Access) -> Option<Obstacle<'a>> {
    let ruling = evaluator.judge(path.as_bytes(), Kind::File).ruling(access);
    let fix = match ruling.verdict {
        _ if ruling.layer != Layer::Builtin => return None,
        _ if ruling.guard == Some(GuardKind::Credential) => "list the glob under `credentialAllow` instead",
        Verdict::Ask => "remove it, and answer `always` when Realm asks about the file",
        _ => "remove it, and change such files from outside the sandbox",
    };
    Some(Obstacle { rule: ruling.rule?, fix })
}
