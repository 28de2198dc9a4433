//! A session's resource limits, which a systemd scope applies.

use realm_contract::yaml::present;
use schemars::JsonSchema;
use serde::Deserialize;

/// What all of a session's processes may use together.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// A size such as `512M` or `4G`. Swap does not stretch it.
    #[serde(default, deserialize_with = "present")]
    memory: Option<Memory>,
    /// Processes and threads.
    #[serde(default, deserialize_with = "present")]
    processes: Option<Processes>,
    /// A number of CPUs, such as `2` or `0.5`.
    #[serde(default, deserialize_with = "present")]
    cpu: Option<Cpu>,
}

impl Limits {
    /// As properties of a systemd unit. Empty if nothing is limited.
    pub fn properties(&self) -> Vec<String> {
        let memory =
            self.memory.map(|Memory(bytes)| [format!("MemoryMax={bytes}"), "MemorySwapMax=0".into()]);
        let processes = self.processes.map(|Processes(count)| format!("TasksMax={count}"));
        let cpu = self.cpu.map(|Cpu(percent)| format!("CPUQuota={percent}%"));
        memory.into_iter().flatten().chain(processes).chain(cpu).collect()
    }
}

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
struct Memory(u64);

impl TryFrom<String> for Memory {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let shift = match unit.to_uppercase().trim_end_matches('B').trim_end_matches('I') {
            "M" => Some(20),
            "G" => Some(30),
            "T" => Some(40),
            _ => None,
        };
        match (number.trim().parse::<f64>(), shift) {
            (Ok(number), Some(shift)) if number > 0.0 => Ok(Self((number * (1u64 << shift) as f64) as u64)),
            _ => Err(format!("{text:?} is not an amount of memory; write one such as `512M` or `4G`")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(inline)]
struct Processes(u32);

impl TryFrom<u32> for Processes {
    type Error = String;

    fn try_from(count: u32) -> Result<Self, String> {
        match count {
            32.. => Ok(Self(count)),
            _ => Err(format!("{count} leaves no room beside the sandbox's own threads; allow at least 32")),
        }
    }
}

/// In percent of one CPU.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline)]
struct Cpu(u32);

impl TryFrom<f64> for Cpu {
    type Error = String;

    fn try_from(cpus: f64) -> Result<Self, String> {
        match cpus {
            0.01..=10_000.0 => Ok(Self((cpus * 100.0).round() as u32)),
            _ => Err(format!("{cpus} is not a number of CPUs; write one such as `2` or `0.5`")),
        }
    }
}
