//! Renders untrusted Markdown from a model. HTML is escaped, no resource is loaded, and only HTTP(S) links
//! are kept.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use qd_core::text::escape_control_chars;

pub(super) fn render_markdown(text: &str) -> Markup {
    let text = escape_control_chars(text);
    let mut rendered = String::new();
    // For each open link, whether it is kept.
    let mut links = Vec::new();
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let sanitize = |event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::SoftBreak => Some(Event::HardBreak),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)))
        }
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        Event::Start(
            Tag::Link { link_type, dest_url, id, .. } | Tag::Image { link_type, dest_url, id, .. },
        ) => {
            let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
            links.push(is_web);
            is_web.then(|| Event::Start(Tag::Link { link_type, title: dest_url.clone(), dest_url, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => links.pop()?.then_some(Event::End(TagEnd::Link)),
        other => Some(other),
    };
    pulldown_cmark::html::push_html(&mut rendered, Parser::new_ext(&text, options).filter_map(sanitize));
    html! { .prose { (PreEscaped(rendered)) } }
}

#[cfg(test)]
mod tests {
    use super::render_markdown;

    #[test]
    fn output_has_no_scripts_or_external_resources() {
        for text in [
            "<script>alert(1)</script>",
            "a <img src=x onerror=alert(1)>",
            "[a](javascript:alert(1))",
            "<javascript:alert(1)>",
            "[a][b]\n\n[b]: data:text/html,x",
            "![a](/local/path)",
            "```\" onclick=\"x\ncode\n```",
        ] {
            let page = render_markdown(text).into_string();
            assert!(
                ["<script", "<img", "href=", "onclick"].iter().all(|markup| !page.contains(markup)),
                "{page}"
            );
        }
        assert!(
            render_markdown("![a](https://example.invalid/a.png)")
                .into_string()
                .contains("<a href=\"https://")
        );
    }
}
