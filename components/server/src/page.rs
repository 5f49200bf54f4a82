//! The web page's files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/page/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/page/common.js", SCRIPT, include_str!("../page/common.js")),
    ("/page/jobs.js", SCRIPT, include_str!("../page/jobs.js")),
    ("/page/datasets.js", SCRIPT, include_str!("../page/datasets.js")),
    ("/page/sources.js", SCRIPT, include_str!("../page/sources.js")),
    ("/page/search.js", SCRIPT, include_str!("../page/search.js")),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |routes, (path, kind, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
