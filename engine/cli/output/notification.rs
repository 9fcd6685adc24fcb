//! Prints notifications.

use console::style;
use qd_api::daemon::Notification;

pub fn print_notification(notification: &Notification, json: bool) {
    let Notification { title, message, .. } = notification;
    if json {
        super::print_line(super::to_json_line(notification));
    } else {
        super::print_line(format!(
            "{}  {}",
            style(super::escape(title)).bold(),
            super::truncate_line(message, 200)
        ));
    }
}
