//! The system clock jumps forwards and backwards.

use crate::common::{TestEnvironment, tools, wait_until, write_file};

#[test]
fn clock_jumps_do_not_affect_workers_or_schedules() {
    let mut env = TestEnvironment::new("", "mark started; await go; touch file");
    let clock = env.root.join("clock");
    write_file(&clock, "+0");
    env.set_variable("LD_PRELOAD", tools::find_libfaketime().to_str().unwrap());
    for (name, value) in [
        ("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap()),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ] {
        env.set_variable(name, value);
    }
    env.write_workflow(
        "nap",
        "start = 'a'\nstates.a = { sleep = '20d', on.ok = 'b' }\nstates.b.end = 'done'",
    );
    env.write_workflow("quick", "start = 'a'\nstates.a.end = 'done'");
    env.append_config("[schedules.daily]\ncron = '0 3 * * *'\nbrief = 'Daily'\nworkflow = 'quick'");
    env.run_qd("add Nap --id nap -w nap");
    env.add_task("t");
    env.wait_for_marker("started");
    env.run_qd("ls");
    // A restart makes the daemon read the clock now, instead of within minutes.
    let set_clock = |to: &str| {
        write_file(&clock, to);
        env.run_qd("signal t tick");
        env.run_qd("down");
        env.run_qd("up");
    };
    let wait_for_firings =
        |count| wait_until("the schedule", || env.count_events("", "schedule-fired") == count);

    set_clock("-400d");
    assert_eq!(env.run_qd_json("show nap")["status"], "waiting");
    assert_eq!(env.count_events("", "schedule-fired"), 0);
    set_clock("+400d");
    env.wait_for_status("nap", "done");
    wait_for_firings(1);
    // After the clock is corrected, the schedule must not wait for the future date that it has recorded.
    set_clock("+0");
    wait_until("the schedule's new start", || {
        env.list_events("").last().unwrap()["type"] == "schedule-enlisted"
    });
    set_clock("+2d");
    wait_for_firings(2);
    env.release_barrier("go");
    env.approve_and_merge("t");
    assert_eq!(env.read_markers("started").len(), 1);
    env.run_qd("verify");
}
