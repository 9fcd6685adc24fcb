//! An index of the live tasks, with their resource queues and dependencies.
//!
//! The index is derived entirely from the tasks, so it is rebuilt by inserting them again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::sync::Arc;

use crate::command::InternalCommand;
use crate::error::CommandError;
use crate::event::Resource;
use crate::graph;
use crate::names::{HostName, Seq, TaskId};
use crate::task::Task;

#[derive(Debug, Default)]
pub struct Scheduler {
    tasks: HashMap<TaskId, Arc<Task>>,
    queues: BTreeMap<Resource, BTreeSet<(QueuePriority, TaskId)>>,
    holders: BTreeMap<Resource, BTreeSet<TaskId>>,
    /// Each unreachable host, with the tasks that report it as unreachable.
    unreachable_hosts: BTreeMap<HostName, BTreeSet<TaskId>>,
    dependents: BTreeMap<TaskId, BTreeSet<TaskId>>,
    children: BTreeMap<TaskId, BTreeSet<TaskId>>,
}

/// A task's priority in a queue. Tasks that resume work precede tasks that have not started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum QueuePriority {
    Returning { queued_seq: Seq },
    New { created_seq: Seq },
}

impl Scheduler {
    pub fn get(&self, id: &TaskId) -> Option<&Arc<Task>> {
        self.tasks.get(id)
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.tasks.values()
    }

    /// Replaces the stored state of `task`, or removes the task if it is no longer live.
    pub fn update(&mut self, task: &Arc<Task>) {
        if let Some(old) = self.tasks.remove(&task.id) {
            self.update_indexes(&old, false);
        }
        if task.is_live() {
            self.update_indexes(task, true);
            self.tasks.insert(task.id.clone(), Arc::clone(task));
        }
    }

    /// Returns the first task that is queued for a resource with free capacity.
    pub fn find_task_to_admit(&self, mut max_workers: impl FnMut() -> usize) -> Option<&TaskId> {
        self.queues.iter().find_map(|(resource, queue)| {
            let capacity = match resource {
                Resource::Workers => max_workers(),
                Resource::Landing(_) | Resource::Lock(_) => 1,
                Resource::Host(_) => return None,
            };
            if self.holder_count(resource) >= capacity {
                return None;
            }
            queue.first().map(|(_, id)| id)
        })
    }

    /// Returns the first queued task that a host has capacity for, and the least loaded such host.
    ///
    /// `hosts` returns the hosts that match a name or label, with their capacities.
    pub fn find_host_assignment(
        &self,
        mut hosts: impl FnMut(&HostName) -> Vec<(HostName, NonZeroUsize)>,
    ) -> Option<(&TaskId, HostName)> {
        let candidates = self.queues.iter().filter_map(|(resource, queue)| {
            let Resource::Host(selector) = resource else { return None };
            let mut hosts = hosts(selector);
            let is_reachable = |(host, _): &(HostName, _)| !self.unreachable_hosts.contains_key(host);
            if hosts.iter().any(is_reachable) {
                hosts.retain(is_reachable);
            }
            let loads = hosts.into_iter().map(|(host, capacity)| {
                (self.holder_count(&Resource::Host(host.clone())) as f64 / capacity.get() as f64, host)
            });
            let (_, host) = loads.filter(|(load, _)| *load < 1.0).min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some((queue.first()?, host))
        });
        candidates.min().map(|((_, id), host)| (id, host))
    }

    fn holder_count(&self, resource: &Resource) -> usize {
        self.holders.get(resource).map_or(0, BTreeSet::len)
    }

    /// Returns the commands that the current state of `task` implies for related tasks. They are idempotent.
    pub fn derive_commands(&self, task: &Task) -> Vec<(TaskId, InternalCommand)> {
        let mut commands = Vec::new();
        if let Some(status) = task.terminal_status() {
            let dependents = self.dependents.get(&task.id).into_iter().flatten();
            commands.extend(
                dependents.map(|id| {
                    (id.clone(), InternalCommand::DependencyEnded { task: task.id.clone(), status })
                }),
            );
        }
        if let Some(parent_link) = &task.spec.parent_link {
            let parent = self.get(&parent_link.parent);
            let is_awaited = parent.is_some_and(|parent| parent.is_awaiting_child(parent_link));
            match task.to_child_result() {
                Some(result)
                    if is_awaited
                        || parent.is_some_and(|parent| parent.children.detached().contains(&task.id)) =>
                {
                    commands.push((
                        parent_link.parent.clone(),
                        InternalCommand::ChildEnded {
                            parent_link: parent_link.clone(),
                            result: result.into(),
                        },
                    ));
                }
                None if !is_awaited => commands.push((task.id.clone(), InternalCommand::Orphaned)),
                Some(_) | None => {}
            }
        }
        let orphans = self.children(&task.id).filter(|child| {
            !child.spec.parent_link.as_ref().is_some_and(|link| task.is_awaiting_child(link))
        });
        commands.extend(orphans.map(|child| (child.id.clone(), InternalCommand::Orphaned)));
        commands
    }

    /// Returns the children of task `id` that have not ended.
    fn children(&self, id: &TaskId) -> impl Iterator<Item = &Arc<Task>> {
        self.children.get(id).into_iter().flatten().filter_map(|child| self.get(child))
    }

    /// Returns an error if a task in `after` waits for `id`, as a dependent or an ancestor.
    pub fn check_dependencies(&self, id: &TaskId, after: &[TaskId]) -> Result<(), CommandError> {
        let get_dependencies = |id: &TaskId| {
            let children = self.children(id).map(|child| &child.id);
            self.get(id)
                .into_iter()
                .flat_map(|task| task.pending_dependencies())
                .chain(children)
                .cloned()
                .collect()
        };
        // A task that does not exist yet has no dependents.
        let after = after.iter().filter(|other| *other == id || self.get(id).is_some()).cloned().collect();
        graph::find_cycle(id, after, get_dependencies)
            .map_or(Ok(()), |path| Err(CommandError::DependencyCycle(path)))
    }

    fn update_indexes(&mut self, task: &Task, is_member: bool) {
        let id = || task.id.clone();
        for reservation in task.reservations() {
            let priority = match (task.turn_count, &reservation.resource) {
                (0, Resource::Workers | Resource::Host(_) | Resource::Landing(_)) => {
                    QueuePriority::New { created_seq: task.created.seq }
                }
                _ => QueuePriority::Returning { queued_seq: reservation.queued_seq },
            };
            if reservation.is_admitted {
                set_membership(&mut self.holders, &reservation.resource, id(), is_member);
            } else {
                set_membership(&mut self.queues, &reservation.resource, (priority, id()), is_member);
            }
        }
        for resource in task.run.iter().flat_map(|run| &run.resources) {
            set_membership(&mut self.holders, resource, id(), is_member);
        }
        if let Some(parent_link) = &task.spec.parent_link
            && task.terminal_status().is_none()
        {
            set_membership(&mut self.children, &parent_link.parent, id(), is_member);
        }
        for host in task.placement.unreachable_hosts() {
            set_membership(&mut self.unreachable_hosts, host, id(), is_member);
        }
        for other in task.pending_dependencies() {
            set_membership(&mut self.dependents, other, id(), is_member);
        }
    }
}

/// Inserts or removes `member` under `key`, and removes the set if it becomes empty.
fn set_membership<K: Ord + Clone, V: Ord>(
    index: &mut BTreeMap<K, BTreeSet<V>>,
    key: &K,
    member: V,
    is_member: bool,
) {
    let members = index.entry(key.clone()).or_default();
    if is_member {
        members.insert(member);
    } else {
        members.remove(&member);
    }
    if members.is_empty() {
        index.remove(key);
    }
}
