//! How much memory the process may use, and what that allows its threads.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

const MIB: u64 = 1 << 20;
/// The code, the catalog's cache, the clients and the plans.
const FIXED: u64 = 128 * MIB;
/// Address space that the code, the stacks and the allocators take and never fill.
const UNFILLED: u64 = 512 * MIB;
/// At its worst a core needs this many times a block's length: the block and its neighbours, the codec's tables and
/// the check's.
const BLOCKS_FOR_A_CORE: u64 = 16;
/// Threads are given up before blocks go below the usual length, since shorter blocks make larger archives.
const SHORTEST_BLOCK: u64 = 2 * MIB;
const USUAL_BLOCK: u64 = 16 * MIB;
const LONGEST_BLOCK: u64 = 32 * MIB;
/// What a task that waits for its store has read, packed or sent.
const WAITING_TASK: u64 = 160 * MIB;
const MOST_WAITING_TASKS: u64 = 256;
/// A record is held whole, and twice while its buffer grows.
const LONGEST_RECORD: u64 = 1024 * MIB;

/// One amount of memory, shared out among all that a process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// How many blocks are encoded or decoded at once.
    pub threads: usize,
    /// The longest block that may be made.
    pub block_len: usize,
    /// How many tasks may wait for their stores without a place among those that run.
    pub waiting_tasks: usize,
    /// How many blocks one search or extraction may fetch ahead.
    pub blocks_ahead: usize,
    /// What one search may hold of a line or record, or of its counts.
    pub held_bytes: usize,
}

impl Budget {
    /// For a process that wants `threads`, and runs so many `searches` beside its jobs. With none, it does one or the other.
    pub fn new(memory: u64, threads: usize, searches: usize) -> Self {
        let usable = memory.saturating_sub(FIXED);
        let (for_jobs, for_a_search) =
            if searches == 0 { (usable, usable) } else { (usable / 4 * 3, usable / 4 / searches as u64) };
        // Without room for every running task to wait, and two more, one store's outage would stop every job.
        let for_a_thread = BLOCKS_FOR_A_CORE * USUAL_BLOCK + WAITING_TASK;
        let threads = (for_jobs.saturating_sub(2 * WAITING_TASK) / for_a_thread).clamp(1, threads as u64);
        let fitting = |memory: u64| memory / threads / BLOCKS_FOR_A_CORE;
        let beside_waiting = fitting(for_jobs.saturating_sub((threads + 2) * WAITING_TASK));
        let block_len = fitting(for_jobs).clamp(SHORTEST_BLOCK, beside_waiting.clamp(USUAL_BLOCK, LONGEST_BLOCK));
        let left = for_jobs.saturating_sub(threads * BLOCKS_FOR_A_CORE * block_len);
        Self {
            threads: threads as usize,
            block_len: block_len as usize,
            waiting_tasks: (left / WAITING_TASK).clamp(threads + 2, MOST_WAITING_TASKS.max(threads + 2)) as usize,
            blocks_ahead: (for_a_search / 3 / LONGEST_BLOCK).clamp(1, 2 * threads + 2) as usize,
            held_bytes: (for_a_search / 4).clamp(USUAL_BLOCK, LONGEST_RECORD) as usize,
        }
    }
}

/// Nine tenths of the least of the machine's memory, the limits of this process's control groups, and its own.
pub fn available_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    let own = [(Resource::As, UNFILLED), (Resource::Data, UNFILLED / 2)]
        .map(|(resource, unfilled)| getrlimit(resource).current.map(|limit| limit.saturating_sub(unfilled)));
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = own.into_iter().flatten().chain(group_limit(Path::new("/sys/fs/cgroup"), &groups));
    limits.fold(machine.totalram as u64 * u64::from(machine.mem_unit), u64::min) / 10 * 9
}

/// `groups` has a line for each hierarchy. A group is bound by those above it, and a container sees its own at the top.
fn group_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (top, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(top.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_go_first_and_then_the_length_of_blocks() {
        let plan = |mib: u64| Some(Budget::new(mib * MIB, 32, 0)).map(|plan| (plan.threads, plan.block_len >> 20));
        assert_eq!([65_536, 2048, 256, 1].map(plan), [(32, 32), (3, 23), (1, 8), (1, 2)].map(Some));
    }

    #[test]
    fn the_least_limit_above_a_control_group_counts() -> std::io::Result<()> {
        let root = tempfile::tempdir()?;
        for (file, limit) in [("a/memory.max", "700"), ("a/b/memory.max", "max"), ("memory/memory.limit_in_bytes", "9")]
        {
            fs::create_dir_all(root.path().join(file).with_file_name(""))?;
            fs::write(root.path().join(file), format!("{limit}\n"))?;
        }
        let limits = ["0::/a/b\n", "3:cpu:/a\n4:memory:/docker/unseen\n", "0::/\n"];
        assert_eq!(limits.map(|groups| group_limit(root.path(), groups)), [Some(700), Some(9), None]);
        Ok(())
    }
}
