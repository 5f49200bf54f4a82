//! The job handle, with a real catalog and real tasks under a mocked runner.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use logbale_catalog::{Job, JobStatus, TaskResult};
use logbale_coordinator::{JobHandle, JobSubmitter, RunnerError, RunnerOutcome, TaskPages};
use logbale_task_io::{
    AttemptKey, ConfigError, InputConfig, JobConfig, JobId, Message, RunnerJobId, Selection, TaskInput,
};
use mockall::predicate::eq;
use parking_lot::Mutex;

use crate::support::rig::Rig;

type Reply<T> = BoxFuture<'static, Result<T, RunnerError>>;

// The replies are futures, so that an expectation can use the catalog or never end.
mockall::mock! {
    Runner {
        fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Reply<RunnerJobId>;
        fn run_to_completion(&self, id: RunnerJobId) -> Reply<RunnerOutcome>;
        fn cancel(&self, id: RunnerJobId) -> Reply<()>;
    }
}

#[async_trait]
impl JobSubmitter for MockRunner {
    async fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Result<RunnerJobId, RunnerError> {
        Self::submit(self, key, tasks).await
    }

    async fn run_to_completion(&self, id: &RunnerJobId) -> Result<RunnerOutcome, RunnerError> {
        Self::run_to_completion(self, id.clone()).await
    }

    async fn cancel(&self, id: &RunnerJobId) -> Result<(), RunnerError> {
        Self::cancel(self, id.clone()).await
    }
}

fn reply<T: Send + 'static>(answer: Result<T, RunnerError>) -> Reply<T> {
    async { answer }.boxed()
}

fn runner_job() -> RunnerJobId {
    RunnerJobId("runner-job-7".to_owned())
}

struct Scene {
    rig: Arc<Rig>,
    id: JobId,
    /// The tasks that were submitted last.
    tasks: Arc<Mutex<Vec<TaskInput>>>,
}

impl Scene {
    async fn new() -> Self {
        Self::of(Rig::with_logs(5).await).await
    }

    async fn of(rig: Rig) -> Self {
        Self { id: rig.listed_job(&["logs"]).await, rig: Arc::new(rig), tasks: Arc::default() }
    }

    async fn job(&self) -> Job {
        self.rig.catalog.job(self.id).await.unwrap()
    }

    fn handle_for(&self, runner: MockRunner, config: &JobConfig) -> Result<JobHandle<MockRunner>, ConfigError> {
        JobHandle::new(self.rig.catalog.clone(), Arc::new(runner), Arc::new(self.rig.options.clone()), self.id, config)
    }

    async fn handle(&self, runner: MockRunner) -> JobHandle<MockRunner> {
        self.handle_for(runner, &self.job().await.config).unwrap()
    }

    fn accept(&self) -> impl Fn(AttemptKey, TaskPages) -> Reply<RunnerJobId> + use<> {
        let tasks = self.tasks.clone();
        move |_, pages| {
            let tasks = tasks.clone();
            Box::pin(async move {
                let planned = pages.try_concat().await?;
                *tasks.lock() = planned.iter().map(|task| TaskInput::from_msgpack(&task.input).unwrap()).collect();
                Ok(runner_job())
            })
        }
    }

    /// Really runs the first `count` tasks, and then gives `outcome`.
    fn work(&self, count: usize, outcome: RunnerOutcome) -> impl Fn(RunnerJobId) -> Reply<RunnerOutcome> + use<> {
        let (rig, tasks) = (self.rig.clone(), self.tasks.clone());
        move |_| {
            let (rig, tasks, outcome) = (rig.clone(), tasks.lock().clone(), outcome.clone());
            Box::pin(async move {
                for task in tasks.into_iter().take(count) {
                    rig.worker().run(Arc::new(task), &rig.options.policy, &Default::default()).await.unwrap();
                }
                Ok(outcome)
            })
        }
    }

    fn finish(&self) -> impl Fn(RunnerJobId) -> Reply<RunnerOutcome> + use<> {
        self.work(usize::MAX, RunnerOutcome::Completed)
    }

    /// Runs a handle until it waits, and drops it there as a crash would.
    async fn crash_while_waiting(&self) {
        let (mut runner, (waiting, waits)) = (MockRunner::new(), tokio::sync::oneshot::channel());
        runner.expect_submit().once().returning(self.accept());
        runner.expect_run_to_completion().once().return_once(|_| {
            waiting.send(()).unwrap();
            std::future::pending().boxed()
        });
        tokio::select! {
            ended = self.handle(runner).await.run() => panic!("{ended:?}"),
            _ = waits => {}
        }
    }
}

#[tokio::test]
async fn nothing_is_submitted_or_written_for_an_invalid_config() {
    let scene = Scene::new().await;
    let valid = scene.job().await.config;
    let refusal = |spoil: fn(&mut JobConfig)| {
        let mut config = valid.clone();
        spoil(&mut config);
        scene.handle_for(MockRunner::new(), &config).err().unwrap()
    };
    assert_eq!(
        refusal(|config| config.input = InputConfig::Locations(Selection::default())),
        ConfigError::UnsupportedInputConfig
    );
    assert_eq!(refusal(|config| config.dataset = "a-b".into()), ConfigError::InvalidDataset("a-b".into()));
    assert_eq!(refusal(|config| config.dataset = "a\n".into()), ConfigError::InvalidDataset("a\n".into()));
    assert!(matches!(refusal(|config| config.output.compression_level = 259), ConfigError::OutOfRange { .. }));
    assert!(matches!(refusal(|config| config.output.target_archive_size = 0), ConfigError::OutOfRange { .. }));
    assert_eq!(scene.job().await.attempt, None);
    assert_eq!(scene.rig.backdoor().await.count("datasets").await, 0);
}

#[tokio::test]
async fn the_id_is_in_the_catalog_before_the_wait_starts() {
    let (scene, mut runner) = (Scene::new().await, MockRunner::new());
    let (catalog, id, finish) = (scene.rig.catalog.clone(), scene.id, scene.finish());
    runner.expect_submit().once().returning(scene.accept());
    runner.expect_run_to_completion().once().return_once(move |waited_for| {
        Box::pin(async move {
            let job = catalog.job(id).await.unwrap();
            assert_eq!((job.status, job.attempt.unwrap().runner_job), (JobStatus::Running, Some(runner_job())));
            finish(waited_for).await
        })
    });
    assert_eq!(scene.handle(runner).await.run().await.unwrap().status, JobStatus::Succeeded);
    scene.rig.assert_all_archived_once().await;
}

#[tokio::test]
async fn recovery_joins_the_persisted_runner_job_without_submitting_again() {
    let (scene, mut runner) = (Scene::new().await, MockRunner::new());
    scene.crash_while_waiting().await;
    runner.expect_submit().never();
    runner.expect_run_to_completion().with(eq(runner_job())).once().returning(scene.finish());
    assert_eq!(scene.handle(runner).await.recover(runner_job()).await.unwrap().status, JobStatus::Succeeded);
}

#[tokio::test]
async fn a_refused_persist_cancels_the_runner_job() {
    for cancel in [Ok(()), Err(RunnerError::Refused("no".into()))] {
        let (scene, mut runner) = (Scene::new().await, MockRunner::new());
        scene.rig.backdoor().await.refuse_job_update("NEW.runner_job_id IS NOT NULL", "read only").await;
        runner.expect_submit().once().returning(scene.accept());
        runner.expect_run_to_completion().never();
        runner.expect_cancel().with(eq(runner_job())).once().return_once(|_| reply(cancel));
        assert!(scene.handle(runner).await.run().await.unwrap_err().to_string().contains("read only"));
        let job = scene.job().await;
        assert_eq!((job.status, job.message.unwrap().contains("read only")), (JobStatus::Failed, true));
    }
}

#[tokio::test]
async fn a_job_killed_between_submit_and_persist_never_starts() {
    let (scene, mut runner) = (Scene::new().await, MockRunner::new());
    let (catalog, id) = (scene.rig.catalog.clone(), scene.id);
    runner.expect_submit().once().return_once(move |_, _| {
        Box::pin(async move { Ok(catalog.kill_if_unfinished(id).await.map(|_| runner_job())?) })
    });
    runner.expect_run_to_completion().never();
    runner.expect_cancel().with(eq(runner_job())).once().returning(|_| reply(Ok(())));
    assert_eq!(scene.handle(runner).await.run().await.unwrap().status, JobStatus::Killed);
}

#[tokio::test]
async fn a_persist_that_has_applied_already_cancels_nothing() {
    let (scene, mut runner) = (Scene::new().await, MockRunner::new());
    let (catalog, id, accept) = (scene.rig.catalog.clone(), scene.id, scene.accept());
    runner.expect_submit().once().return_once(move |key, tasks| {
        Box::pin(async move {
            catalog.persist_runner_job_if_current(id, key, &runner_job()).await?;
            accept(key, tasks).await
        })
    });
    runner.expect_cancel().never();
    runner.expect_run_to_completion().once().returning(scene.finish());
    assert_eq!(scene.handle(runner).await.run().await.unwrap().status, JobStatus::Succeeded);
}

#[tokio::test]
async fn the_outcome_comes_from_the_rows_and_not_from_the_runner() {
    for (count, said, status, failed) in [
        (1, RunnerOutcome::Completed, JobStatus::Failed, 3),
        (usize::MAX, RunnerOutcome::Failed("it only seems so".into()), JobStatus::Succeeded, 0),
    ] {
        let (scene, mut runner) = (Scene::new().await, MockRunner::new());
        runner.expect_submit().once().returning(scene.accept());
        runner.expect_run_to_completion().once().returning(scene.work(count, said));
        let job = scene.handle(runner).await.run().await.unwrap();
        assert_eq!((job.status, job.totals.objects_failed, job.totals.objects_archived), (status, failed, 5 - failed));
    }
}

#[tokio::test]
async fn a_lost_or_cancelled_runner_job_starts_a_new_attempt_over_what_remains() {
    for outcome in [RunnerOutcome::Lost, RunnerOutcome::Cancelled] {
        let (scene, mut runner) = (Scene::new().await, MockRunner::new());
        runner.expect_submit().times(3).returning(scene.accept());
        runner.expect_run_to_completion().times(3).returning(scene.work(1, outcome));
        assert_eq!(scene.handle(runner).await.run().await.unwrap().totals.objects_archived, 5);
        assert_eq!(scene.tasks.lock().iter().map(|task| task.objects.len()).collect::<Vec<_>>(), [1]);
        scene.rig.assert_all_archived_once().await;
    }
}

#[tokio::test]
async fn a_task_of_a_replaced_attempt_cannot_commit() {
    let scene = Scene::new().await;
    scene.crash_while_waiting().await;
    let (task, catalog) = (scene.tasks.lock()[0].clone(), &scene.rig.catalog);
    catalog.end_attempt_if_current(scene.id, task.id.attempt, None).await.unwrap();
    let commit = catalog.commit_if_open(&task, &TaskResult { archive: None, notes: Vec::new() }).await.unwrap();
    assert_eq!(commit, logbale_catalog::Commit::Lost(logbale_catalog::TaskState::Obsolete));
}

#[tokio::test]
async fn tasks_keep_like_names_together_and_are_bounded_by_decoded_size() {
    let rig = Rig::new().await;
    for host in 0..2 {
        rig.put(&format!("logs/{host}/api-{host}.log"), vec![b'a'; 10_000]);
        rig.put(&format!("logs/{host}/db-{host}.log"), vec![b'd'; 10_000]);
        rig.put(&format!("logs/{host}/old-{host}.gz"), vec![b'z'; 2_000]);
    }
    rig.put("logs/huge", vec![b'h'; 100_000]);
    let scene = Scene::of(rig).await;
    scene.crash_while_waiting().await;
    let names = |task: &TaskInput| {
        task.objects
            .iter()
            .map(|object| object.meta.key.file_name().escape_ascii().to_string())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut tasks: Vec<_> = scene.tasks.lock().iter().map(names).collect();
    tasks.sort();
    assert_eq!(tasks, ["api-0.log api-1.log", "db-0.log db-1.log", "huge", "old-0.gz", "old-1.gz"]);
}
