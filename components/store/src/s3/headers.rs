//! Headers that some buckets need, and that the SDK does not send by itself.

use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextMut,
};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use logbale_task_io::Service;

type Outcome = Result<(), BoxError>;

/// GCS decodes an object with `Content-Encoding: gzip` unless that is accepted. It alters the header, which so is not signed.
#[derive(Debug)]
pub enum AsStored {
    Get(Service),
    Head(Service),
}

impl Intercept for AsStored {
    fn name(&self) -> &'static str {
        "AsStored"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Outcome {
        if let Self::Get(Service::Gcs) | Self::Head(Service::Gcs) = self {
            context.request_mut().headers_mut().insert("accept-encoding", "gzip");
        }
        Ok(())
    }

    /// For such an object, GCS may give the size only under a name of its own.
    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Outcome {
        let headers = context.response_mut().headers_mut();
        if let (Self::Head(Service::Gcs), Some(size)) =
            (self, headers.get("x-goog-stored-content-length").map(str::to_owned))
        {
            headers.insert("content-length", size);
        }
        Ok(())
    }
}

/// Agrees to pay for each request.
#[derive(Debug)]
pub struct RequesterPays;

impl Intercept for RequesterPays {
    fn name(&self) -> &'static str {
        "RequesterPays"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Outcome {
        context.request_mut().headers_mut().insert("x-amz-request-payer", "requester");
        Ok(())
    }
}
