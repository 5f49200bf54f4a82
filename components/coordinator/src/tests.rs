//! Every path through the job handle, against a mocked store and a mocked runner.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{BoxFuture, ready};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use logbale_runtime::{Backoff, Outages};
use logbale_task_io::{
    AttemptKey, DatasetName, ExecutionPolicy, InputConfig, JobConfig, JobId, Location, OutputConfig, PlannedTask,
    RunnerJobId, StoreRef,
};
use mockall::predicate::{always, eq};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::compression::MockObjectClaims;
use crate::store::MockJobStore;
use crate::*;

type Reply<T> = BoxFuture<'static, std::result::Result<T, RunnerError>>;
type Answer<T> = std::result::Result<T, RunnerError>;

const ID: JobId = JobId(1);
const QUICK: Backoff = Backoff { first: Duration::from_millis(1), longest: Duration::from_millis(1) };

// The replies are futures, so that one can never end.
mockall::mock! {
    Runner {
        fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Reply<RunnerJobId>;
        fn run_to_completion(&self, id: RunnerJobId) -> Reply<RunnerOutcome>;
        fn cancel(&self, id: RunnerJobId) -> Reply<()>;
    }
}

#[async_trait]
impl JobSubmitter for MockRunner {
    async fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Answer<RunnerJobId> {
        Self::submit(self, key, tasks).await
    }

    async fn run_to_completion(&self, id: &RunnerJobId) -> Answer<RunnerOutcome> {
        Self::run_to_completion(self, id.clone()).await
    }

    async fn cancel(&self, id: &RunnerJobId) -> Answer<()> {
        Self::cancel(self, id.clone()).await
    }
}

fn reply<T: Send + 'static>(answer: Answer<T>) -> Reply<T> {
    ready(answer).boxed()
}

fn runner_job() -> RunnerJobId {
    RunnerJobId("runner-job-7".to_owned())
}

fn refusal<T>(cause: &str) -> StoreResult<T> {
    Err(StoreError(cause.into()))
}

/// A kind of job that is not compression: a page for each of its tasks.
struct Tasks(u32, DatasetName);

impl Planner for Tasks {
    fn dataset(&self) -> &DatasetName {
        &self.1
    }

    fn plan(&self, _: JobId, _: AttemptKey, policy: ExecutionPolicy) -> BoxStream<'_, StoreResult<PlanPage>> {
        let page =
            move |index| PlanPage { tasks: vec![PlannedTask { index, input: Vec::new(), policy }], total_bytes: None };
        let last = PlanPage { tasks: Vec::new(), total_bytes: Some(0) };
        stream::iter((0..self.0).map(page).chain([last]).map(Ok)).boxed()
    }
}

/// What the mocked store remembers.
struct State {
    job: Job,
    plan: Vec<PlannedTask>,
    /// The answers to `finish_if_settled`, last first. After them, the job succeeds.
    settlements: Vec<Settlement>,
    /// The failure that each attempt ended with.
    endings: Vec<Option<String>>,
}

impl State {
    fn attempt(&mut self) -> &mut Attempt {
        self.job.attempt.as_mut().unwrap()
    }

    fn persist(&mut self) -> Persist {
        if self.job.status.is_terminal() {
            return Persist::Refused;
        }
        (self.job.status, self.attempt().runner_job) = (JobStatus::Running, Some(runner_job()));
        Persist::Held
    }

    fn end(&mut self, status: JobStatus, message: Option<&str>) -> Job {
        (self.job.status, self.job.message) = (status, message.map(str::to_owned));
        self.job.clone()
    }
}

/// A test's own expectations come first, so they win over the usual ones that `handle` adds.
struct Scene {
    state: Arc<Mutex<State>>,
    store: MockJobStore,
    runner: MockRunner,
    planner: Box<dyn Planner>,
}

fn config() -> JobConfig {
    let output = OutputConfig::new(Location { store: StoreRef::Home, key: "archives".into() });
    JobConfig {
        input: InputConfig::ObjectMetadata { listed_from: None },
        dataset: "logs".to_owned(),
        output,
        cleanup: None,
    }
}

impl Scene {
    fn new() -> Self {
        let job = Job {
            id: ID,
            kind: JobKind::Compression,
            config: config(),
            source: None,
            retry_of: None,
            status: JobStatus::Pending,
            message: None,
            owner: None,
            listed: true,
            attempt: None,
            totals: Totals::default(),
            created_ms: 0,
            finished_ms: None,
            waiting_for: None,
        };
        let state = State { job, plan: Vec::new(), settlements: vec![Settlement::Unclaimed], endings: Vec::new() };
        Self {
            state: Arc::new(Mutex::new(state)),
            store: MockJobStore::new(),
            runner: MockRunner::new(),
            planner: Box::new(Tasks(3, DatasetName::default())),
        }
    }

    /// As a crash left it.
    fn in_attempt(sealed: bool, runner_job: Option<RunnerJobId>) -> Self {
        let scene = Self::new();
        scene.state.lock().job.attempt = Some(Attempt { key: AttemptKey::random(), sealed, runner_job });
        scene.state.lock().settlements.clear();
        scene
    }

    fn accepts(&mut self, times: usize) {
        self.runner.expect_submit().times(times).returning(|_, _| reply(Ok(runner_job())));
    }

    fn ends(&mut self, times: usize, outcome: RunnerOutcome) {
        let run = self.runner.expect_run_to_completion().with(eq(runner_job()));
        run.times(times).returning(move |_| reply(Ok(outcome.clone())));
    }

    fn cancels(&mut self, answer: Answer<()>) {
        self.runner.expect_cancel().with(eq(runner_job())).once().return_once(|_| reply(answer));
    }

    fn handle(self) -> JobHandle<MockRunner> {
        let Self { state, mut store, runner, planner } = self;
        let (changes, shared) = (watch::Sender::new(()), || state.clone());
        store.expect_changes().returning(move |_| changes.subscribe());
        store.expect_outages().return_const(Outages::new(QUICK));
        let state = shared();
        store.expect_job().returning(move |_| Ok(state.lock().job.clone()));
        let state = shared();
        store.expect_begin_attempt_if_idle().returning(move |_, key, _| {
            let mut state = state.lock();
            (state.job.attempt, state.plan) = (Some(Attempt { key, sealed: false, runner_job: None }), Vec::new());
            Ok(())
        });
        let state = shared();
        store.expect_extend_plan_if_current().returning(move |_, _, tasks, sealed_bytes| {
            let mut state = state.lock();
            state.plan.extend_from_slice(tasks);
            state.attempt().sealed = sealed_bytes.is_some();
            Ok(())
        });
        let state = shared();
        store
            .expect_planned_tasks()
            .returning(move |_, first| Ok(state.lock().plan.iter().skip(first as usize).take(2).cloned().collect()));
        let state = shared();
        store.expect_persist_runner_job_if_current().returning(move |_, _, _| Ok(state.lock().persist()));
        let state = shared();
        store.expect_end_attempt_if_current().returning(move |_, _, failure| {
            let mut state = state.lock();
            state.job.attempt = None;
            state.endings.push(failure);
            Ok(())
        });
        let state = shared();
        store.expect_finish_if_settled().returning(move |_| {
            let mut state = state.lock();
            Ok(state
                .settlements
                .pop()
                .unwrap_or_else(|| Settlement::Finished(state.end(JobStatus::Succeeded, None).into())))
        });
        let state = shared();
        store
            .expect_fail_if_unfinished()
            .returning(move |_, cause| Ok(state.lock().end(JobStatus::Failed, Some(cause))));
        let options = RunnerOptions { poll: QUICK, ..RunnerOptions::default() };
        JobHandle::with_planner(Arc::new(store), Arc::new(runner), Arc::new(options), ID, planner)
    }

    async fn status(self) -> JobStatus {
        self.handle().run().await.unwrap().status
    }
}

#[tokio::test]
async fn the_whole_plan_is_submitted_and_its_id_is_persisted_before_the_wait() {
    let mut scene = Scene::new();
    scene.runner.expect_submit().once().returning(|_, pages| {
        Box::pin(async {
            assert!(pages.try_concat().await?.iter().map(|task| task.index).eq(0..3));
            Ok(runner_job())
        })
    });
    let state = scene.state.clone();
    scene.runner.expect_run_to_completion().once().returning(move |id| {
        assert_eq!(state.lock().attempt().runner_job, Some(id));
        reply(Ok(RunnerOutcome::Completed))
    });
    assert_eq!(scene.status().await, JobStatus::Succeeded);
}

#[tokio::test]
async fn a_job_with_nothing_free_to_claim_reaches_no_runner() {
    let (mut scene, mut claims) = (Scene::new(), MockObjectClaims::new());
    claims.expect_claim_objects().once().returning(|_, _, _| Ok(Some(Claimed { objects: Vec::new(), next: None })));
    scene.planner = Box::new(CompressionPlanner::new(Arc::new(claims), &config()).unwrap());
    assert_eq!(scene.status().await, JobStatus::Succeeded);
}

#[tokio::test]
async fn a_refused_persist_cancels_the_runner_job_and_a_failed_cancel_hides_nothing() {
    for cancel in [Ok(()), Err(RunnerError::Refused("no".into()))] {
        let mut scene = Scene::new();
        scene.accepts(1);
        scene.cancels(cancel);
        scene.store.expect_persist_runner_job_if_current().once().returning(|_, _, _| refusal("read only"));
        let state = scene.state.clone();
        assert_eq!(scene.handle().run().await.unwrap_err().to_string(), "read only");
        assert_eq!(state.lock().job.message.as_deref(), Some("read only"));
    }
}

#[tokio::test]
async fn a_persist_whose_reply_is_lost_is_read_back_and_cancels_nothing() {
    let mut scene = Scene::new();
    let state = scene.state.clone();
    scene.store.expect_persist_runner_job_if_current().once().returning(move |_, _, _| {
        state.lock().persist();
        refusal("the connection was reset")
    });
    scene.accepts(1);
    scene.ends(1, RunnerOutcome::Completed);
    assert_eq!(scene.status().await, JobStatus::Succeeded);
}

#[tokio::test]
async fn a_job_that_is_killed_between_submit_and_persist_never_starts() {
    let mut scene = Scene::new();
    let state = scene.state.clone();
    scene.runner.expect_submit().once().returning(move |_, _| {
        state.lock().end(JobStatus::Killed, None);
        reply(Ok(runner_job()))
    });
    scene.cancels(Ok(()));
    assert_eq!(scene.status().await, JobStatus::Killed);
}

#[tokio::test]
async fn a_kill_during_the_wait_is_withdrawn_unless_the_runner_is_away() {
    for (cancel, is_left) in [
        (Ok(()), false),
        (Err(RunnerError::Refused("no".into())), false),
        (Err(RunnerError::Unavailable("silence".into())), true),
    ] {
        let mut scene = Scene::new();
        let (state, after) = (scene.state.clone(), scene.state.clone());
        scene.accepts(1);
        scene.runner.expect_run_to_completion().returning(move |_| {
            state.lock().end(JobStatus::Killed, None);
            std::future::pending().boxed()
        });
        scene.cancels(cancel);
        assert_eq!((scene.status().await, after.lock().job.attempt.is_some()), (JobStatus::Killed, is_left));
    }
}

#[tokio::test]
async fn recovery_joins_the_persisted_runner_job_and_submits_nothing() {
    let mut scene = Scene::in_attempt(true, Some(runner_job()));
    scene.ends(1, RunnerOutcome::Completed);
    assert_eq!(scene.handle().recover(runner_job()).await.unwrap().status, JobStatus::Succeeded);
}

#[tokio::test]
async fn after_a_crash_a_sealed_plan_keeps_its_key_and_an_unsealed_one_is_made_anew() {
    for sealed in [true, false] {
        let mut scene = Scene::in_attempt(sealed, None);
        let old = scene.state.lock().attempt().key;
        scene
            .runner
            .expect_submit()
            .withf(move |key, _| (*key == old) == sealed)
            .once()
            .returning(|_, _| reply(Ok(runner_job())));
        scene.ends(1, RunnerOutcome::Completed);
        assert_eq!(scene.status().await, JobStatus::Succeeded);
    }
}

#[tokio::test]
async fn a_failed_status_write_does_not_hide_the_first_error() {
    let mut scene = Scene::new();
    scene.store.expect_fail_if_unfinished().once().returning(|_, _| refusal("second error"));
    scene.runner.expect_submit().once().returning(|_, _| reply(Err(RunnerError::Refused("first error".into()))));
    let error = scene.handle().run().await.unwrap_err();
    assert!(matches!(error, Error::Runner(RunnerError::Refused(cause)) if cause == "first error"));
}

#[tokio::test]
async fn a_runner_that_does_not_answer_fails_no_job_and_sees_one_key() {
    let mut scene = Scene::in_attempt(true, None);
    let (key, silence) = (scene.state.lock().attempt().key, || RunnerError::Unavailable("timed out".into()));
    scene.runner.expect_submit().with(eq(key), always()).times(9).returning(move |_, _| reply(Err(silence())));
    scene.runner.expect_run_to_completion().times(9).returning(move |_| reply(Err(silence())));
    scene.accepts(1);
    scene.ends(1, RunnerOutcome::Completed);
    assert_eq!(scene.status().await, JobStatus::Succeeded);
}

#[tokio::test]
async fn only_a_runner_job_that_ran_to_its_end_fails_the_work_that_it_left() {
    for (outcome, failure) in [
        (RunnerOutcome::Completed, Some("the runner ended without archiving it")),
        (RunnerOutcome::Failed("no room".into()), Some("no room")),
        (RunnerOutcome::Cancelled, None),
        (RunnerOutcome::Lost, None),
    ] {
        let mut scene = Scene::in_attempt(true, Some(runner_job()));
        let state = scene.state.clone();
        scene.ends(1, outcome);
        scene.status().await;
        assert_eq!(state.lock().endings, [failure.map(str::to_owned)]);
    }
}

#[tokio::test]
async fn a_runner_that_loses_every_attempt_fails_the_job() {
    let mut scene = Scene::new();
    scene.store.expect_finish_if_settled().returning(|_| Ok(Settlement::Unclaimed));
    scene.accepts(5);
    scene.ends(5, RunnerOutcome::Lost);
    assert!(matches!(scene.handle().run().await, Err(Error::KeepsLosingJob(5))));
}

#[tokio::test]
async fn a_job_says_whose_claims_it_waits_for_and_withdraws_those_of_the_dead() {
    let (mut scene, holder) = (Scene::new(), Scene::in_attempt(true, Some(runner_job())).state);
    let (other, ended) = (JobId(2), holder.clone());
    holder.lock().job.id = other;
    scene.state.lock().settlements = vec![Settlement::WaitingFor(other)];
    scene.store.expect_job().with(eq(other)).returning(move |_| Ok(holder.lock().job.clone()));
    scene.store.expect_is_abandoned().returning(|_| Ok(true));
    scene.store.expect_end_attempt_if_current().with(eq(other), always(), eq(None)).once().returning(move |_, _, _| {
        ended.lock().job.attempt = None;
        Ok(())
    });
    for wait in [Some(Wait::Job(other)), None] {
        scene.store.expect_set_wait().with(eq(ID), eq(wait)).once().returning(|_, _| Ok(()));
    }
    scene.cancels(Ok(()));
    assert_eq!(scene.status().await, JobStatus::Succeeded);
}
