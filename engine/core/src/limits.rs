//! Limits on input sizes and on automatic retries.

/// The maximum size of a brief, an answer or a revision.
pub const MAX_TEXT_BYTES: usize = 256 << 10;
/// The maximum size of a task's inputs, a signal's data or a command's JSON output.
pub const MAX_DATA_BYTES: usize = 256 << 10;
/// The maximum size of one input, which must fit in an environment variable.
pub const MAX_INPUT_BYTES: usize = 100 << 10;
/// The maximum nesting depth of JSON data.
pub const MAX_DATA_DEPTH: usize = 32;
/// The maximum size of a settings or workflow file.
pub const MAX_FILE_BYTES: usize = 1 << 20;
/// The maximum number of workflows in an `extends` chain.
pub const MAX_EXTENDS_DEPTH: usize = 16;
/// The maximum number of states in a workflow.
pub const MAX_STATES: usize = 500;
/// The maximum number of routes in a workflow. Each route in `[on]` counts once per state.
pub const MAX_ROUTES: usize = 5000;
/// The maximum value of a state's `retry.times`.
pub const MAX_RETRIES: u32 = 100;
/// The maximum number of children of one step.
pub const MAX_CHILDREN: usize = 256;
/// The maximum number of ancestors of a task.
pub const MAX_CHILD_DEPTH: usize = 3;
/// The maximum size of the output, and of the data, that a child passes to its parent.
pub const MAX_CHILD_RESULT_BYTES: usize = 4 << 10;
/// The maximum number of dependencies of a task.
pub const MAX_DEPENDENCIES: usize = 256;
/// The maximum number of signals that a task buffers for later states.
pub const MAX_BUFFERED_SIGNALS: usize = 1000;
/// The maximum total size of the data in a task's buffered signals.
pub const MAX_BUFFERED_SIGNAL_BYTES: usize = 1 << 20;
/// The maximum number of undelivered steers of a task.
pub const MAX_PENDING_STEERS: usize = 32;
/// The maximum size of a file attached to a message.
pub const MAX_UPLOAD_BYTES: usize = 25 << 20;
/// The maximum size of a suggestion's prompt or of a proposal.
pub const MAX_PROPOSAL_BYTES: usize = 8 << 10;
/// The maximum number of pending suggestions, and of pending proposals. The oldest are dropped.
pub const MAX_PENDING_PROPOSALS: usize = 50;
/// The maximum number of mate turns per hour that notifications alone may start.
pub const MAX_MATE_TURNS_PER_HOUR: usize = 12;
/// The maximum size of the tail of a step's output that an event stores.
pub const MAX_OUTPUT_TAIL_BYTES: usize = 16 << 10;
/// The fuel limit of a prompt or guard. An instruction costs 1, as do 64 bytes allocated or printed.
pub const MAX_TEMPLATE_FUEL: u64 = 100_000;
/// The maximum number of names, values and operators in one tag or guard, and in all tags of a template. They
/// bound the recursion depth of parsing and printing.
pub const MAX_TAG_TOKENS: usize = 200;
pub const MAX_TEMPLATE_TOKENS: usize = 1000;
/// The maximum number of reruns after a crash or a rejected commit, before a decision is raised.
pub const MAX_RERUNS: u32 = 2;
/// The maximum number of retries after model API failures. Delays double from one minute and total an hour.
pub const MAX_API_RETRIES: u32 = 6;
/// The maximum number of runs in one visit to a state, before a decision is raised.
pub const MAX_RUNS_PER_STEP: u32 = 60;
/// The maximum number of transitions that one command may cause. More are treated as an infinite loop.
pub const MAX_TRANSITIONS_PER_COMMAND: usize = 2 * MAX_BUFFERED_SIGNALS;

/// Returns the serialized size of `data`, or `None` if it exceeds [`MAX_DATA_BYTES`] or [`MAX_DATA_DEPTH`].
pub fn checked_json_size(data: &serde_json::Value) -> Option<usize> {
    fn is_within_depth(data: &serde_json::Value, depth: usize) -> bool {
        match data {
            serde_json::Value::Array(items) => {
                depth > 0 && items.iter().all(|item| is_within_depth(item, depth - 1))
            }
            serde_json::Value::Object(fields) => {
                depth > 0 && fields.values().all(|field| is_within_depth(field, depth - 1))
            }
            _ => true,
        }
    }
    is_within_depth(data, MAX_DATA_DEPTH)
        .then(|| data.to_string().len())
        .filter(|size| *size <= MAX_DATA_BYTES)
}
