//! Lists issues, and reads the discussion of an issue or a pull request.

use qd_core::forge::{CommentKind, Repo};
use serde::Deserialize;
use serde_json::json;

use super::client::Client;
use super::comments::{Author, CommentNode, get_login};
use super::graphql::{Connection, document, with_repo_variables};
use crate::error::Result;
use crate::types::Issue;

#[derive(Deserialize)]
struct IssueNode {
    number: u32,
    title: String,
    body: String,
    url: String,
}

#[derive(Deserialize)]
struct Discussion {
    title: String,
    body: String,
    author: Option<Author>,
    comments: Connection<CommentNode>,
    /// `None` for an issue.
    reviews: Option<Connection<CommentNode>>,
}

pub(super) async fn read_discussion(client: &Client, repo: &Repo, number: u32) -> Result<String> {
    let query = document!("discussion", "comments", "reviews", "inline-comments");
    let variables = with_repo_variables(repo, json!({ "number": number }));
    let Discussion { title, body, author, comments, reviews } =
        client.query_at(query, variables, "/repository/issueOrPullRequest").await?;
    let mut nodes = comments.nodes;
    if let Some(reviews) = reviews {
        nodes.extend(reviews.nodes);
    }
    let mut paragraphs = vec![format!("#{number} {title}\n@{} wrote:\n{body}", get_login(author.as_ref()))];
    for comment in nodes.into_iter().flat_map(|node| node.into_comments(true)) {
        if comment.kind != CommentKind::Ignored {
            paragraphs.push(comment.to_string());
        }
    }
    Ok(paragraphs.join("\n\n"))
}

pub(super) async fn list_labeled_issues(client: &Client, repo: &Repo, label: &str) -> Result<Vec<Issue>> {
    let mut issues = Vec::new();
    let mut cursor = None;
    loop {
        let variables = with_repo_variables(repo, json!({ "label": label, "after": cursor }));
        let page: Connection<IssueNode> =
            client.query_at(document!("labeled-issues"), variables, "/repository/issues").await?;
        for IssueNode { number, title, body, url } in page.nodes {
            issues.push(Issue { number, title, body, url });
        }
        cursor = page.page_info.next_cursor();
        if cursor.is_none() {
            return Ok(issues);
        }
    }
}
