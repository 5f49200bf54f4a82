//! The embedded runner, over tasks that only pretend.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use logbale_coordinator::{JobSubmitter, RunnerOutcome};
use logbale_runner_embedded::{EmbeddedRunner, Execute, TaskError};
use logbale_task_io::{AttemptKey, ExecutionPolicy, PlannedTask, RunnerJobId};
use logbale_worker::Control;
use parking_lot::Mutex;

use crate::support::rig::Rig;
use crate::support::{QUICK, until};

#[derive(Clone, Copy)]
enum Act {
    Succeed,
    Fail,
    Outage,
    Hang,
    Panic,
    /// Takes several times the stall timeout, and beats all the while.
    Plod,
}

/// Acts by the task's index and by how often it has run.
#[derive(Clone)]
struct Script {
    act: fn(u32, usize) -> Act,
    runs: Arc<Mutex<Vec<u32>>>,
}

const STALL: Duration = Duration::from_millis(100);

#[async_trait]
impl Execute for Script {
    fn concurrency(&self) -> usize {
        1
    }

    async fn execute(&self, task: &PlannedTask, control: &Control) -> Result<(), TaskError> {
        let earlier = self.runs.lock().iter().filter(|&&index| index == task.index).count();
        self.runs.lock().push(task.index);
        match (self.act)(task.index, earlier) {
            Act::Succeed => Ok(()),
            Act::Fail => Err(TaskError::Failed(format!("failure {earlier}"))),
            Act::Outage => Err(TaskError::Outage("silence".into())),
            Act::Panic => panic!("as scripted"),
            Act::Hang => {
                control.interrupt.cancelled().await;
                Err(TaskError::Failed("interrupted".into()))
            }
            Act::Plod => {
                for _ in 0..40 {
                    control.beat();
                    tokio::time::sleep(STALL / 10).await;
                }
                if control.interrupt.is_cancelled() { Err(TaskError::Failed("interrupted".into())) } else { Ok(()) }
            }
        }
    }
}

fn runner(rig: &Rig, act: fn(u32, usize) -> Act) -> (EmbeddedRunner<Script>, Arc<Mutex<Vec<u32>>>) {
    let script = Script { act, runs: Arc::default() };
    (EmbeddedRunner::new(rig.catalog.clone(), script.clone(), QUICK), script.runs)
}

async fn submit(
    rig: &Rig,
    runner: &impl JobSubmitter,
    key: AttemptKey,
    count: u32,
    stall_timeout: Duration,
) -> RunnerJobId {
    let policy = ExecutionPolicy { retries: 2, stall_timeout, ..rig.options.policy };
    let pages = (0..count).map(move |index| Ok(vec![PlannedTask { index, input: Vec::new(), policy }]));
    runner.submit(key, stream::iter(pages).boxed()).await.unwrap()
}

/// The outcome of a job of two tasks, and the tasks that ran.
async fn play(act: fn(u32, usize) -> Act) -> (RunnerOutcome, Vec<u32>) {
    let rig = Rig::new().await;
    let (runner, runs) = runner(&rig, act);
    let outcome = runner.run_to_completion(&submit(&rig, &runner, AttemptKey::random(), 2, STALL).await).await.unwrap();
    (outcome, runs.lock().clone())
}

#[tokio::test]
async fn submit_starts_nothing_and_is_idempotent_on_its_key() {
    let (rig, key) = (Rig::new().await, AttemptKey::random());
    let (runner, runs) = runner(&rig, |_, _| Act::Succeed);
    let id = submit(&rig, &runner, key, 2, STALL).await;
    assert_eq!(submit(&rig, &runner, key, 5, STALL).await, id);
    assert!(runs.lock().is_empty());
    for _ in 0..2 {
        assert_eq!(runner.run_to_completion(&id).await.unwrap(), RunnerOutcome::Completed);
        runner.cancel(&id).await.unwrap();
    }
    assert_eq!(*runs.lock(), [0, 1]);
    assert_eq!(runner.run_to_completion(&RunnerJobId("unknown".into())).await.unwrap(), RunnerOutcome::Lost);
}

#[tokio::test]
async fn a_task_is_retried_up_to_its_limit_and_then_stops_the_job() {
    assert_eq!(
        play(|_, earlier| if earlier < 2 { Act::Fail } else { Act::Succeed }).await,
        (RunnerOutcome::Completed, vec![0, 0, 0, 1, 1, 1])
    );
    assert_eq!(play(|_, _| Act::Fail).await, (RunnerOutcome::Failed("failure 2".into()), vec![0, 0, 0]));
    assert_eq!(play(|_, _| Act::Panic).await, (RunnerOutcome::Failed("the task panicked".into()), vec![0, 0, 0]));
}

#[tokio::test]
async fn an_outage_uses_up_no_retry() {
    assert_eq!(
        play(|_, earlier| if earlier < 9 { Act::Outage } else { Act::Succeed }).await.0,
        RunnerOutcome::Completed
    );
}

#[tokio::test]
async fn the_deadline_is_on_progress_and_not_on_time() {
    assert_eq!(
        play(|index, _| if index == 0 { Act::Plod } else { Act::Succeed }).await,
        (RunnerOutcome::Completed, vec![0, 1])
    );
    assert_eq!(play(|_, _| Act::Hang).await.0, RunnerOutcome::Failed("the task made no progress for 100ms".into()));
}

#[tokio::test]
async fn a_restart_keeps_finished_tasks_and_the_count_of_failures() {
    let rig = Rig::new().await;
    let (first, runs) =
        runner(&rig, |index, earlier| [Act::Succeed, if earlier == 0 { Act::Fail } else { Act::Hang }][index as usize]);
    let id = submit(&rig, &first, AttemptKey::random(), 2, Duration::from_secs(600)).await;
    tokio::select! {
        outcome = first.run_to_completion(&id) => panic!("{outcome:?}"),
        () = until("the second task hangs", async || runs.lock().len() == 3) => first.drain().await,
    }
    let (second, runs) = runner(&rig.sibling().await, |_, _| Act::Fail);
    assert!(matches!(second.run_to_completion(&id).await.unwrap(), RunnerOutcome::Failed(_)));
    assert_eq!(*runs.lock(), [1, 1]);
}

#[tokio::test]
async fn a_cancel_interrupts_the_running_task_and_starts_no_other() {
    let rig = Rig::new().await;
    let (runner, runs) = runner(&rig, |_, _| Act::Hang);
    let id = submit(&rig, &runner, AttemptKey::random(), 3, Duration::from_secs(600)).await;
    let cancel = async {
        until("a task runs", async || !runs.lock().is_empty()).await;
        runner.cancel(&id).await.unwrap();
    };
    assert_eq!(tokio::join!(runner.run_to_completion(&id), cancel).0.unwrap(), RunnerOutcome::Cancelled);
    assert_eq!(*runs.lock(), [0]);
}
