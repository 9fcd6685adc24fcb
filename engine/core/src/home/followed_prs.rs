//! The pull requests that the captain follows without a task.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::HomeState;
use crate::event::{Event, HomeEvent, Note};
use crate::forge::{self, PrObservation, PrRef, PrSnapshot, PrState};

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FollowedPr {
    pub snapshot: Option<PrSnapshot>,
    pub seen_comment_ids: BTreeSet<String>,
}

impl HomeState {
    pub(super) fn observe_pr(&self, pr: PrRef, observation: PrObservation) -> Vec<Event> {
        let Some(followed) = self.followed_prs.get(&pr) else { return Vec::new() };
        let (snapshot, mut comments) = match observation {
            PrObservation::Found { snapshot, comments } => (snapshot, comments),
            PrObservation::Deleted => {
                return vec![
                    Note::info(forge::describe_deletion(&pr)),
                    Event::Home(HomeEvent::PrUnfollowed { pr }),
                ];
            }
            PrObservation::Unreadable { .. } => return Vec::new(),
        };
        comments.retain(|comment| !followed.seen_comment_ids.contains(&comment.id));
        if comments.is_empty() && followed.snapshot.as_ref() == Some(&snapshot) {
            return Vec::new();
        }
        // Comments made before the pull request was followed are not reported.
        let new_comments = if followed.snapshot.is_some() { &comments[..] } else { &[] };
        let note = forge::describe_changes(&pr, followed.snapshot.as_ref(), &snapshot, new_comments, &[])
            .map(Note::info);
        let event = match snapshot.state {
            PrState::Open => HomeEvent::FollowedPrObserved {
                pr,
                snapshot,
                seen_comment_ids: comments.into_iter().map(|comment| comment.id).collect(),
            },
            PrState::Merged | PrState::Closed => HomeEvent::PrUnfollowed { pr },
        };
        note.into_iter().chain([Event::Home(event)]).collect()
    }
}
