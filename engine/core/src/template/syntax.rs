//! Static analysis of templates and guards.

use minijinja::machinery::ast::{BinOpKind, Expr, UnaryOpKind};
use minijinja::machinery::{Token, parse_expr, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::TemplateError;
use crate::limits;

/// Rejects a `source` that could nest deeply enough to overflow the stack, which fuel does not prevent.
pub(super) fn check_complexity(source: &str, is_expression: bool) -> Result<&str, TemplateError> {
    let mut tag_token_count = 0;
    let mut total_token_count = 0;
    let mut follows_recursive = false;
    for (token, span) in tokenize(source, is_expression, SyntaxConfig::default()).map_while(Result::ok) {
        match token {
            Token::VariableStart | Token::BlockStart => tag_token_count = 0,
            Token::TemplateData(_) | Token::VariableEnd | Token::BlockEnd => {}
            _ => (tag_token_count, total_token_count) = (tag_token_count + 1, total_token_count + 1),
        }
        let message = match token {
            Token::BlockEnd if follows_recursive => "a loop cannot be `recursive`".to_owned(),
            _ if tag_token_count > limits::MAX_TAG_TOKENS => {
                format!("an expression has over {} parts", limits::MAX_TAG_TOKENS)
            }
            _ if total_token_count > limits::MAX_TEMPLATE_TOKENS => {
                format!("the tags have over {} parts in all", limits::MAX_TEMPLATE_TOKENS)
            }
            _ => {
                // After a dot it is a field's name.
                follows_recursive = matches!(token, Token::Ident("recursive"))
                    && !source[..span.start_offset as usize].ends_with('.');
                continue;
            }
        };
        return Err(TemplateError { message, is_unconditional: true });
    }
    Ok(source)
}

/// Returns whether `guard` always evaluates to `expected`. `is_clause_constant` decides that for one clause.
pub(crate) fn is_constant(
    guard: &str,
    expected: bool,
    is_clause_constant: &impl Fn(&str, bool) -> bool,
) -> bool {
    /// Returns the start of `expression`. The span of a test, filter or field excludes its operand.
    fn get_start_offset(expression: &Expr<'_>) -> usize {
        match expression {
            Expr::Test(operand) => get_start_offset(&operand.expr),
            Expr::GetAttr(operand) => get_start_offset(&operand.expr),
            Expr::GetItem(operand) => get_start_offset(&operand.expr),
            Expr::Filter(operand) => operand.expr.as_ref().map_or(0, get_start_offset),
            _ => expression.span().start_offset as usize,
        }
    }
    fn is_constant_expression(
        guard: &str,
        expression: &Expr<'_>,
        expected: bool,
        is_clause_constant: &impl Fn(&str, bool) -> bool,
    ) -> bool {
        match expression {
            Expr::UnaryOp(operand) if matches!(operand.op, UnaryOpKind::Not) => {
                is_constant_expression(guard, &operand.expr, !expected, is_clause_constant)
            }
            Expr::BinOp(operand) if matches!(operand.op, BinOpKind::ScAnd | BinOpKind::ScOr) => {
                let mut sides = [&operand.left, &operand.right]
                    .into_iter()
                    .map(|side| is_constant_expression(guard, side, expected, is_clause_constant));
                let short_circuits = matches!(operand.op, BinOpKind::ScOr) == expected;
                if short_circuits { sides.any(|operand| operand) } else { sides.all(|operand| operand) }
            }
            _ => guard
                .get(get_start_offset(expression)..expression.span().end_offset as usize)
                .is_some_and(|clause| is_clause_constant(clause, expected)),
        }
    }
    check_complexity(guard, true).is_ok()
        && parse_expr(guard)
            .is_ok_and(|tree| is_constant_expression(guard, &tree, expected, is_clause_constant))
}
