//! What every runner promises, over tasks that only pretend, and what the embedded one adds.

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
use crate::support::{PATIENT, QUICK, until};

#[derive(Clone, Copy)]
pub enum Act {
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
pub struct Script {
    pub concurrency: usize,
    pub act: Arc<Mutex<Acts>>,
    pub runs: Arc<Mutex<Vec<u32>>>,
}

pub type Acts = fn(u32, usize) -> Act;

impl Script {
    pub fn new(act: Acts) -> Self {
        Self { concurrency: 1, act: Arc::new(Mutex::new(act)), runs: Arc::default() }
    }

    /// Acts by `act` from now on, as if nothing had run.
    pub fn restart(&self, act: Acts) {
        *self.act.lock() = act;
        self.runs.lock().clear();
    }

    pub fn runs_of(&self, index: u32) -> usize {
        self.runs.lock().iter().filter(|&&run| run == index).count()
    }
}

pub const STALL: Duration = Duration::from_millis(100);

#[async_trait]
impl Execute for Script {
    fn concurrency(&self) -> usize {
        self.concurrency
    }

    async fn execute(&self, task: &PlannedTask, control: &Control) -> Result<(), TaskError> {
        // Counting the earlier runs of thousands of tasks would take long, and only the first few are ever retried.
        let (earlier, act) = (if task.index < 10 { self.runs_of(task.index) } else { 0 }, *self.act.lock());
        self.runs.lock().push(task.index);
        match act(task.index, earlier) {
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
    let script = Script::new(act);
    (EmbeddedRunner::new(rig.catalog.clone(), script.clone(), QUICK), script.runs)
}

pub async fn submit(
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

/// `runner` runs its tasks with `script`.
pub async fn contract(rig: &Rig, runner: &impl JobSubmitter, script: &Script) {
    submit_starts_nothing_and_is_idempotent_on_its_key(rig, runner, script).await;
    let play = async |act: Acts| {
        script.restart(act);
        let outcome =
            runner.run_to_completion(&submit(rig, runner, AttemptKey::random(), 1, STALL).await).await.unwrap();
        (outcome, script.runs_of(0))
    };
    let failed = |cause: &str| (RunnerOutcome::Failed(cause.to_owned()), 3);
    assert_eq!(
        play(|_, earlier| if earlier < 2 { Act::Fail } else { Act::Succeed }).await,
        (RunnerOutcome::Completed, 3)
    );
    assert_eq!(play(|_, _| Act::Fail).await, failed("failure 2"));
    assert_eq!(play(|_, _| Act::Panic).await, failed("the task panicked"));
    // An outage uses up no retry.
    assert_eq!(
        play(|_, earlier| if earlier < 9 { Act::Outage } else { Act::Succeed }).await,
        (RunnerOutcome::Completed, 10)
    );
    // The deadline is on progress, and not on time.
    assert_eq!(play(|_, _| Act::Plod).await, (RunnerOutcome::Completed, 1));
    assert_eq!(play(|_, _| Act::Hang).await, failed("the task made no progress for 100ms"));
    a_deadly_task_fails_alone(rig, runner, script).await;
    a_cancel_holds_at_any_point(rig, runner, script).await;
}

async fn a_deadly_task_fails_alone(rig: &Rig, runner: &impl JobSubmitter, script: &Script) {
    script.restart(|_, _| Act::Succeed);
    let id = submit(rig, runner, AttemptKey::random(), 100, PATIENT).await;
    rig.backdoor()
        .await
        .run(&format!("UPDATE tasks SET deaths = 5 WHERE attempt_key = '{id}' AND task_index = 0"))
        .await;
    let outcome = runner.run_to_completion(&id).await.unwrap();
    assert!(matches!(&outcome, RunnerOutcome::Failed(cause) if cause.contains("died 5 times")), "{outcome:?}");
    assert_eq!([0, 1, 99].map(|index| script.runs_of(index)), [0, 1, 1]);
}

async fn submit_starts_nothing_and_is_idempotent_on_its_key(rig: &Rig, runner: &impl JobSubmitter, script: &Script) {
    script.restart(|_, _| Act::Succeed);
    let key = AttemptKey::random();
    let id = submit(rig, runner, key, 2, STALL).await;
    assert_eq!(submit(rig, runner, key, 5, STALL).await, id);
    assert!(script.runs.lock().is_empty());
    for _ in 0..2 {
        assert_eq!(runner.run_to_completion(&id).await.unwrap(), RunnerOutcome::Completed);
        runner.cancel(&id).await.unwrap();
    }
    assert_eq!([0, 1, 2].map(|index| script.runs_of(index)), [1, 1, 0]);
    let unknown = RunnerJobId("unknown".into());
    assert_eq!(runner.run_to_completion(&unknown).await.unwrap(), RunnerOutcome::Lost);
    runner.cancel(&unknown).await.unwrap();
}

async fn a_cancel_holds_at_any_point(rig: &Rig, runner: &impl JobSubmitter, script: &Script) {
    script.restart(|_, _| Act::Hang);
    let unstarted = submit(rig, runner, AttemptKey::random(), 3, PATIENT).await;
    runner.cancel(&unstarted).await.unwrap();
    assert_eq!(runner.run_to_completion(&unstarted).await.unwrap(), RunnerOutcome::Cancelled);
    assert!(script.runs.lock().is_empty());

    let id = submit(rig, runner, AttemptKey::random(), 3, PATIENT).await;
    let cancel = async {
        until("a task runs", async || !script.runs.lock().is_empty()).await;
        runner.cancel(&id).await.unwrap();
    };
    assert_eq!(tokio::join!(runner.run_to_completion(&id), cancel).0.unwrap(), RunnerOutcome::Cancelled);
    assert_eq!(script.runs.lock().len(), 1);
}

#[tokio::test]
async fn the_embedded_runner_keeps_the_contract() {
    let (rig, script) = (Rig::new().await, Script::new(|_, _| Act::Succeed));
    contract(&rig, &EmbeddedRunner::new(rig.catalog.clone(), script.clone(), QUICK), &script).await;
}

#[tokio::test]
async fn no_task_starts_once_one_has_failed_for_good() {
    let rig = Rig::new().await;
    let (runner, runs) = runner(&rig, |_, _| Act::Fail);
    runner.run_to_completion(&submit(&rig, &runner, AttemptKey::random(), 2, STALL).await).await.unwrap();
    assert_eq!(*runs.lock(), [0, 0, 0]);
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
