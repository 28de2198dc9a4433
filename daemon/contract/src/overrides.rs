//! Finds the denies that a more specific allow overrides, which their author may not expect.

use realm_proto::{Access, Verdict};

use crate::Rule;
use crate::automaton::Automaton;

const MAX_FINDINGS: usize = 100;
/// Keeps the search to a fraction of a second on the largest contract.
const MAX_STEPS: usize = 5_000_000;

#[derive(Debug)]
pub struct Override<'a> {
    pub access: Access,
    pub deny: &'a Rule,
    pub allow: &'a Rule,
}

/// The pairs among one layer's rules where some path matches both, and the allow wins.
pub fn overrides(rules: &[Rule]) -> Vec<Override<'_>> {
    let says =
        |rule: &Rule, verdict| Access::AXES.into_iter().any(|access| rule.verdict(access) == Some(verdict));
    let mut denies = Automaton::new(false);
    for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| says(rule, Verdict::Deny)) {
        rule.glob.alternatives().into_iter().for_each(|tokens| denies.insert(tokens, index as u32));
    }
    let (mut found, mut budget) = (Vec::new(), MAX_STEPS);
    for (index, allow) in rules.iter().enumerate().filter(|(_, rule)| says(rule, Verdict::Allow)) {
        let mut overlapping = std::collections::BTreeSet::new();
        for tokens in allow.glob.alternatives() {
            let Some(position) = denies.advance_by_pattern(&tokens, &mut budget) else { return found };
            overlapping.extend(denies.matches(&position).map(|other| other as usize));
        }
        for other in overlapping {
            let deny = &rules[other];
            let opposed = |&access: &Access| {
                deny.verdict(access) == Some(Verdict::Deny) && allow.verdict(access) == Some(Verdict::Allow)
            };
            if (allow.glob.rank(false), index) > (deny.glob.rank(false), other) {
                found.extend(Access::AXES.into_iter().filter(opposed).map(|access| Override {
                    access,
                    deny,
                    allow,
                }));
            }
            if found.len() >= MAX_FINDINGS {
                return found;
            }
        }
    }
    found
}
