//! Measures the board in Chromium, with many tasks or a large transcript against a small baseline.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use crate::common::{TestEnvironment, as_str, run_with_input, tools};
use crate::{IDLE_WORKFLOW, RELAY_WORKFLOW, load, print_ratio, usage};

pub fn measure() {
    let env = TestEnvironment::new(
        "",
        r#"read -r bytes; yes 'A line of a build, such as any worker might print' | head -c $bytes; touch "$QD_TASK""#,
    );
    env.write_workflow("relay", RELAY_WORKFLOW);
    env.write_workflow("idle", IDLE_WORKFLOW);
    let add_live_tasks = |count| {
        for _ in 0..count {
            env.run_qd("add Idle -w idle");
        }
    };
    add_live_tasks(5);
    load::measure_lifecycles(&env, 1, 5);
    let baseline = measure_paint_time(&env, "/", ".card");
    add_live_tasks(195);
    load::measure_lifecycles(&env, 50, 200);
    print_ratio("Board, 10,200 tasks / the same with 10", measure_paint_time(&env, "/", ".card"), baseline);

    let [small, large] = [("small", 1 << 20), ("large", 50 << 20)].map(|(id, bytes)| {
        env.write_workflow("verbose", &format!("extends = 'local'\nstart = 'a'\nstates.a = {{ command = 'echo {bytes} | worker >&2', on.ok = 'b' }}\nstates.b = {{ command = 'echo {bytes} | worker >&2', on.ok = 'checking' }}"));
        env.run_qd(&format!("add Verbose --id {id} -w verbose"));
        env.wait_for_decision(id, "merge");
        measure_paint_time(&env, &format!("/tasks/{id}"), ".output")
    });
    print_ratio("Board, a 100 MB transcript / the same with 2 MB", large, small);
    measure_stalled_stream(&env);
}

fn measure_paint_time(env: &TestEnvironment, route: &str, selector: &str) -> Duration {
    let mut driver = env.build_command(tools::find_node());
    driver.arg(tools::script_path("paint.mjs")).arg(tools::write_chromium_wrapper(env)).args([
        env!("CARGO_BIN_EXE_qd"),
        route,
        selector,
    ]);
    let output = run_with_input(driver, "");
    Duration::from_secs_f64(output.stdout.trim().parse::<f64>().expect(&output.stderr) / 1000.0)
}

/// Measures the daemon's memory while the log changes and a client does not read its stream.
fn measure_stalled_stream(env: &TestEnvironment) {
    let daemon = env.run_qd_json("up");
    let token = env.run_qd("token");
    let address = as_str(&daemon["url"]).trim_start_matches("http://");
    let measure_memory_after_load = || {
        load::measure_lifecycles(env, 1, 3000);
        format!("{:.1} MiB", usage::read_memory_mib(&daemon["pid"].to_string(), "RssAnon"))
    };
    let before = measure_memory_after_load();
    let mut stream = TcpStream::connect(address).unwrap();
    write!(
        stream,
        "GET /board/stream?place=/?all HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\r\n"
    )
    .unwrap();
    println!(
        "The daemon's memory: {before}, and with a stalled browser {}, {}, {}",
        measure_memory_after_load(),
        measure_memory_after_load(),
        measure_memory_after_load()
    );
}
