//! Fetches reviews and comments, and determines which authors are trusted.

use std::collections::HashMap;

use qd_core::forge::{Comment, CommentKind, PrSubscription, Repo};
use qd_core::text::truncate_chars;
use serde::Deserialize;
use serde_json::json;

use super::client::Client;
use super::graphql::{Connection, document};
use crate::error::Result;

/// Ends each comment that the engine posts, to distinguish it from the captain's, which use the same login.
pub(super) const COMMENT_MARKER: &str = "<!-- quarterdeck";
/// Prefix of the id of each review, so that the seen reviews can be counted.
const REVIEW_ID_PREFIX: &str = "review:";
const MAX_BODY_CHARS: usize = 16_000;

#[derive(Debug, Deserialize)]
pub(super) struct Author {
    login: String,
}

/// A conversation comment or a review.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommentNode {
    id: String,
    pub body: String,
    author: Option<Author>,
    viewer_did_author: bool,
    state: Option<String>,
    author_can_push_to_repository: Option<bool>,
    comments: Option<Connection<InlineCommentNode>>,
}

#[derive(Debug, Deserialize)]
struct InlineCommentNode {
    id: String,
    body: String,
    path: String,
    line: Option<u32>,
}

/// Whether each user has write access to a repository, cached for one poll.
pub(super) type PermissionCache = HashMap<(Repo, String), bool>;

impl CommentNode {
    fn get_comment_id(&self) -> String {
        format!("{}{}", if self.state.is_some() { REVIEW_ID_PREFIX } else { "" }, self.id)
    }

    /// Returns the comment and its inline comments. A review that is not yet submitted returns none.
    pub fn into_comments(self, is_trusted: bool) -> Vec<Comment> {
        let is_from_engine = self.viewer_did_author
            && self.body.trim_end().lines().last().is_some_and(|line| line.starts_with(COMMENT_MARKER));
        let kind = match self.state.as_deref() {
            Some("PENDING") => return Vec::new(),
            Some("CHANGES_REQUESTED") => CommentKind::ChangesRequested,
            Some("APPROVED") => CommentKind::Approval,
            _ if is_from_engine || self.body.trim().is_empty() => CommentKind::Ignored,
            _ => CommentKind::Comment,
        };
        let id = self.get_comment_id();
        let author = get_login(self.author.as_ref());
        let to_comment = |id, kind, body: &str| Comment {
            id,
            author: author.to_owned(),
            kind,
            is_trusted,
            body: truncate_chars(body.trim(), MAX_BODY_CHARS),
        };
        let mut comments = vec![to_comment(id, kind, &self.body)];
        for InlineCommentNode { id, body, path, line } in self.comments.map_or_default(|page| page.nodes) {
            comments.push(to_comment(id, CommentKind::Inline { path, line }, &body));
        }
        comments
    }
}

/// Returns the login of `author`, or GitHub's placeholder for a deleted account.
pub(super) fn get_login(author: Option<&Author>) -> &str {
    author.map_or("ghost", |author| &author.login)
}

/// Fetches the comments of one pull request that `subscription` has not seen.
pub(super) struct CommentFetcher<'a> {
    pub client: &'a Client,
    pub subscription: &'a PrSubscription,
    pub pr_id: &'a str,
    pub permissions: &'a mut PermissionCache,
}

impl CommentFetcher<'_> {
    /// Returns all unseen comments and reviews, given the last page of each.
    pub async fn fetch_new_comments(
        &mut self,
        last_comment_page: Connection<CommentNode>,
        last_review_page: Connection<CommentNode>,
    ) -> Result<Vec<Comment>> {
        let comment_query = document!("earlier-comments", "comments");
        let review_query = document!("earlier-reviews", "reviews", "inline-comments");
        let mut nodes = self.fetch_unseen_nodes(last_comment_page, comment_query).await?;
        nodes.extend(self.fetch_unseen_nodes(last_review_page, review_query).await?);
        let mut comments = Vec::new();
        for mut node in nodes {
            self.fetch_remaining_inline_comments(&mut node).await?;
            let is_trusted = self.is_trusted(&node).await?;
            comments.extend(node.into_comments(is_trusted));
        }
        Ok(comments)
    }

    /// Returns the unseen nodes of `page`, and of the earlier pages that `query` fetches.
    async fn fetch_unseen_nodes(
        &self,
        mut page: Connection<CommentNode>,
        query: &str,
    ) -> Result<Vec<CommentNode>> {
        while self.has_unseen_nodes_before(&page)
            && let Some(cursor) = page.page_info.previous_cursor()
        {
            let variables = json!({ "id": self.pr_id, "before": cursor });
            let mut earlier_page: Connection<CommentNode> =
                self.client.query_at(query, variables, "/node/page").await?;
            earlier_page.nodes.append(&mut page.nodes);
            page = earlier_page;
        }
        page.nodes.retain(|node| self.is_unseen(node));
        Ok(page.nodes)
    }

    fn has_unseen_nodes_before(&self, page: &Connection<CommentNode>) -> bool {
        let Some(review_count) = page.total_count else {
            return page.nodes.first().is_some_and(|node| self.is_unseen(node));
        };
        // Reviews are ordered by start time, so a new review can appear among those already seen.
        let seen_ids = &self.subscription.seen_comment_ids;
        let seen_count = seen_ids.iter().filter(|id| id.starts_with(REVIEW_ID_PREFIX)).count();
        let unseen_count = page.nodes.iter().filter(|node| self.is_unseen(node)).count();
        seen_count + unseen_count < review_count
    }

    fn is_unseen(&self, node: &CommentNode) -> bool {
        !self.subscription.seen_comment_ids.contains(&node.get_comment_id())
    }

    async fn fetch_remaining_inline_comments(&self, review: &mut CommentNode) -> Result<()> {
        let Some(inline_comments) = &mut review.comments else { return Ok(()) };
        while let Some(cursor) = inline_comments.page_info.next_cursor() {
            let query = document!("later-inline-comments", "inline-comments");
            let variables = json!({ "id": review.id, "after": cursor });
            let page: Connection<InlineCommentNode> =
                self.client.query_at(query, variables, "/node/page").await?;
            inline_comments.nodes.extend(page.nodes);
            inline_comments.page_info = page.page_info;
        }
        Ok(())
    }

    /// Returns whether the author of `node` is trusted. `authorAssociation` does not imply write access, so
    /// the permission is fetched for a plain comment.
    async fn is_trusted(&mut self, node: &CommentNode) -> Result<bool> {
        // If no comment is forwarded to a worker, trust does not matter.
        let Some(trusted_reviewers) = &self.subscription.trusted_reviewers else { return Ok(true) };
        let Some(Author { login }) = &node.author else { return Ok(false) };
        let is_listed =
            trusted_reviewers.iter().any(|name| name.trim_end_matches("[bot]").eq_ignore_ascii_case(login));
        if node.viewer_did_author || is_listed {
            return Ok(true);
        }
        match node.author_can_push_to_repository {
            Some(can_push) => Ok(can_push),
            None => self.has_write_access(login).await,
        }
    }

    async fn has_write_access(&mut self, login: &str) -> Result<bool> {
        let repo = &self.subscription.pr.repo;
        let key = (repo.clone(), login.to_owned());
        if let Some(&has_access) = self.permissions.get(&key) {
            return Ok(has_access);
        }
        // `login` becomes part of a URL path.
        if !login.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Ok(false);
        }
        let has_access =
            match self.client.fetch_json(repo, &format!("collaborators/{login}/permission")).await {
                Ok(body) => matches!(body["permission"].as_str(), Some("admin" | "maintain" | "write")),
                Err(error) if error.is_denied() => false,
                Err(error) => return Err(error),
            };
        self.permissions.insert(key, has_access);
        Ok(has_access)
    }
}
