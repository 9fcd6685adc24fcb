//! Inputs at and past each size limit, with capped memory and CPU time.

use crate::common::scenarios::{IDLE_WORKFLOW, add_idle_task};
use crate::common::{CommandOutput, TestEnvironment, assert_contains, read_file, run_with_input, write_file};

#[test]
fn size_limits_hold_with_bounded_resources() {
    let mut env = TestEnvironment::new("", "true");
    env.write_script(
        "capped",
        &format!("ulimit -d 262144; ulimit -t 60; exec '{}' \"$@\"", env!("CARGO_BIN_EXE_qd")),
    );
    env.qd_path = env.root.join("capped");
    add_idle_task(&env);
    let build_nested_array = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let build_chain_workflow = |states: usize| {
        let links: String =
            (1..states).map(|index| format!("states.s{index}.on.go = 's{}'\n", index + 1)).collect();
        format!("start = 's1'\n{links}states.s{states}.end = 'done'")
    };
    let run_with_file = |name: &str, text: String, line: &str| {
        let before = read_file(&env.home.join(name));
        write_file(&env.home.join(name), &text);
        let output = env.try_run_qd(line);
        write_file(&env.home.join(name), &before);
        output
    };
    let pad_to_size = |text: &str, size: usize| format!("{text}\n#{}", "x".repeat(size - text.len() - 2));
    let build_template_workflow = |terms: usize| {
        format!(
            "start = 'a'\nstates.a = {{ ask = '{{{{ 1{} }}}}', on.y = 'b' }}\nstates.b.end = 'done'",
            "+1".repeat(terms)
        )
    };
    type Attempt<'a> = &'a dyn Fn(usize) -> CommandOutput;
    let limits: [(usize, &str, Attempt<'_>); 10] = [
        (256 << 10, "256 KiB", &|size| {
            run_with_input(env.build_qd_command("add - -w idle"), &"x".repeat(size))
        }),
        (32, "nests deeper than 32", &|depth| {
            env.try_run_qd(&format!("signal idle go --data {}", build_nested_array(depth)))
        }),
        (64, "up to 64", &|size| env.try_run_qd(&format!("add Job -w idle --id {}", "x".repeat(size)))),
        (512, "512 bytes", &|size| env.try_run_qd(&format!("add Job -w idle --key {}", "x".repeat(size)))),
        (256, "at most 256", &|count| {
            env.try_run_qd(&format!("add Job -w idle --after {}", vec!["idle"; count].join(",")))
        }),
        (1 << 20, "1024 KiB", &|size| {
            run_with_file("config/config.toml", pad_to_size("", size), "add Job -w idle")
        }),
        (1 << 20, "1024 KiB", &|size| {
            run_with_file("workflows/w.toml", pad_to_size(IDLE_WORKFLOW, size), "add Job -w w")
        }),
        (1 << 20, "1024 KiB", &|size| {
            run_with_file("config/crew-dispatch.json", format!("{{}}{}", " ".repeat(size - 2)), "add Job")
        }),
        (500, "500", &|states| {
            run_with_file("workflows/w.toml", build_chain_workflow(states), "add Job -w w")
        }),
        (99, "200", &|terms| {
            run_with_file("workflows/w.toml", build_template_workflow(terms), "add Job -w w")
        }),
    ];
    for (limit, expected_error, attempt) in limits {
        let [at_limit, past_limit] = [limit, limit + 1].map(attempt);
        assert_eq!(at_limit.code, Some(0), "{expected_error}\n{at_limit:?}");
        assert!(matches!(past_limit.code, Some(1 | 2)), "{expected_error}\n{past_limit:?}");
        assert_contains(&past_limit.stderr, expected_error);
    }
    assert_contains(&env.run_shell("yes | ../capped add - -w idle 2>&1 || true"), "256 KiB");
    env.run_shell("ln -s /dev/zero \"$QD_HOME/workflows/endless.toml\"");
    assert_contains(&env.run_qd_expect_error("add Job -w endless"), "1024 KiB");
    env.write_workflow("deep", &format!("start = {}", build_nested_array(400_000)));
    env.run_qd_expect_error("add Job -w deep");
    env.run_qd("verify");
}
