//! Builds the title and body of a pull request.

use qd_core::text::{first_line, truncate_chars};

const MAX_TITLE_CHARS: usize = 120;

pub(super) struct PrDescription {
    pub title: String,
    pub body: String,
}

/// The first line of `summary` is the title. `template` is appended unless `summary` has filled it in.
pub(super) fn build_description(
    summary: &str,
    closes_issue: Option<u32>,
    template: Option<&str>,
    max_body_chars: usize,
) -> PrDescription {
    let summary = summary.trim();
    let title = first_line(summary);
    let details = summary.split_once('\n').map_or("", |(_, rest)| rest.trim());
    let mut paragraphs = Vec::new();
    if title.chars().count() > MAX_TITLE_CHARS {
        paragraphs.push(title.to_owned());
    }
    paragraphs.push(truncate_chars(details, max_body_chars / 2));
    if let Some(issue) = closes_issue {
        paragraphs.push(format!("Closes #{issue}."));
    }
    if let Some(template) = template
        && !contains_first_heading(details, template)
    {
        paragraphs.push(template.to_owned());
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    PrDescription {
        title: truncate_chars(title, MAX_TITLE_CHARS),
        body: truncate_chars(&paragraphs.join("\n\n"), max_body_chars),
    }
}

fn contains_first_heading(text: &str, template: &str) -> bool {
    template.lines().find(|line| line.starts_with('#')).is_some_and(|heading| text.contains(heading))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn body_has_details_then_issue_then_template() {
        let description = build_description("Add a flag\n\nIt is off.", Some(7), Some("## Tests"), 1000);
        assert_eq!(description.body, "It is off.\n\nCloses #7.\n\n## Tests");
    }

    #[test]
    fn filled_in_template_is_not_appended() {
        let description =
            build_description("Add a flag\n## Tests\nTwo", None, Some("## Tests\nList them"), 1000);
        assert_eq!(description.body, "## Tests\nTwo");
    }

    #[test]
    fn truncated_title_is_repeated_in_body() {
        let title = "x".repeat(MAX_TITLE_CHARS + 1);
        assert_eq!(build_description(&title, None, None, 1000).body, title);
    }
}
