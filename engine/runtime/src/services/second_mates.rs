//! Lists the second mates and their projects.

use std::sync::Arc;

use qd_api::Client;
use qd_api::hosts::SecondMateView;
use qd_api::tasks::GetTaskOptions;
use qd_core::principal::Principal;

use crate::Result;
use crate::config::{ConfigFile, HomeAddress};
use crate::second_mate_client::SecondMates;

#[derive(Clone)]
pub struct SecondMateService {
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) second_mates: SecondMates,
}

impl SecondMateService {
    pub async fn list_second_mates(&self) -> Result<Vec<SecondMateView>> {
        let config = self.config.load()?;
        let mut views = Vec::new();
        for (name, mate) in &config.second_mates {
            views.push(async move {
                let options =
                    self.second_mates.create_client(name, &Principal::Mate).call(&GetTaskOptions).await;
                let home = match &mate.home {
                    HomeAddress::Local(path) => path.display().to_string(),
                    HomeAddress::Remote(home) => {
                        format!("{} {}", home.destination, home.directory.as_deref().unwrap_or_default())
                    }
                };
                SecondMateView {
                    name: name.clone(),
                    home: home.trim().into(),
                    scope: mate.scope.clone(),
                    projects: options.iter().flat_map(|options| options.projects.keys().cloned()).collect(),
                    error: options.err().map(|error| error.message),
                }
            });
        }
        Ok(futures_util::future::join_all(views).await)
    }
}
