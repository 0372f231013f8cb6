//! OAuth 2's grant of client credentials (RFC 6749, section 4.4).

use std::collections::BTreeMap;
use std::path::Path;

use reqwest::header::{AUTHORIZATION, HeaderMap};
use serde::Deserialize;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::base::Base;
use super::call::FORM;
use super::grant::{Carrier, Grant, issuer};
use super::service::header;
use crate::Result;
use crate::rows::http::basic;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OauthKeys {
    token_url: String,
    client_id: String,
    client_secret: String,
    scope: Option<String>,
    /// The issuer wants the id and the secret in the form, and not as a basic login.
    #[serde(default)]
    in_form: bool,
    /// More fields, such as `audience`.
    #[serde(default)]
    form: BTreeMap<String, String>,
}

impl OauthKeys {
    pub(super) fn grant(self, service: &Base, folder: &Path) -> Result<Grant> {
        let Self { token_url, client_id, client_secret, scope, in_form, form: more } = self;
        let (mut form, mut headers) = (Serializer::new(String::new()), HeaderMap::new());
        form.append_pair("grant_type", "client_credentials").extend_pairs(&more);
        form.extend_pairs(scope.iter().map(|scope| ("scope", scope)));
        headers.extend([header("Content-Type", FORM)?]);
        if in_form {
            form.append_pair("client_id", &client_id).append_pair("client_secret", &client_secret);
        } else {
            let escape = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
            headers.extend([header("Authorization", &basic(&escape(&client_id), &escape(&client_secret)))?]);
        }
        Ok(Grant {
            setting: "oauth2",
            issuer: issuer(&token_url, service, folder)?,
            headers,
            body: Some(form.finish()),
            secrets: [client_id, client_secret].into_iter().chain(scope).chain(more.into_values()).collect(),
            token_at: "/access_token".into(),
            lifetime_at: Some("/expires_in".into()),
            carrier: Carrier::Header { name: AUTHORIZATION, prefix: "Bearer ".into() },
            expiry: None,
        })
    }
}
