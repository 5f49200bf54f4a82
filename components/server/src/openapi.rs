//! Adds to the generated OpenAPI document what all routes share: the token, and the errors.

use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder, SecurityRequirement};
use utoipa::{PartialSchema, ToSchema};

use crate::problem::Problem;

const ERRORS: [(&str, &str); 11] = [
    ("400", "The request is not valid."),
    ("401", "The token is missing or wrong."),
    ("403", "The token is read-only, or the location is not allowed."),
    ("404", "There is no such thing."),
    ("409", "The thing's state does not allow it."),
    ("413", "The body is too large."),
    ("415", "The body is not of a type that the route takes."),
    ("429", "Too many searches and downloads are running."),
    ("500", "The catalog or an archive cannot be read."),
    ("503", "The catalog or a store does not answer."),
    ("507", "The service's disk is full."),
];

/// The document as JSON.
pub fn complete(mut guarded: OpenApi, open: OpenApi) -> String {
    for item in guarded.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            operation.security = Some(vec![SecurityRequirement::new("token", Vec::<String>::new())]);
            for (status, meaning) in ERRORS {
                let content = Content::new(Some(Ref::from_schema_name(Problem::name())));
                let response = ResponseBuilder::new().description(meaning).content("application/json", content).build();
                operation.responses.responses.insert(status.to_owned(), response.into());
            }
        }
    }
    let components = guarded.components.get_or_insert_default();
    components.schemas.insert(Problem::name().into_owned(), Problem::schema());
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    guarded.merge(open);
    guarded.info = Info::new("logbale", env!("CARGO_PKG_VERSION"));
    guarded.to_json().expect("the document is plain data")
}
