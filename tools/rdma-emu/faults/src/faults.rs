// SPDX-License-Identifier: GPL-2.0

//! The rules that are in force.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use log::debug;
use parking_lot::Mutex;

use crate::rule::{Rule, find};
use crate::{Hit, Kind, RuleError, interrupts, wire};

const MAX_RULES: usize = 64;

#[derive(Default)]
struct Shared {
    kinds: Vec<&'static Kind>,
    /// Whether any rule may yet fire. While none may, an occasion costs a load and a branch.
    armed: AtomicBool,
    rules: Mutex<Vec<Rule>>,
}

/// The rules of one device. Clones share them. The default knows no kinds, and never fires.
#[derive(Clone, Default)]
pub struct Faults(Arc<Shared>);

impl Faults {
    /// Returns an empty set of rules, for the kinds of every device and those in `own`.
    pub fn new(own: &[&'static Kind]) -> Self {
        Self(Arc::new(Shared {
            kinds: [&wire::KINDS, &interrupts::KINDS[..], own].concat(),
            ..Default::default()
        }))
    }

    /// Adds all of the rules in `texts`, or none.
    pub fn add(&self, texts: &[impl AsRef<str>]) -> Result<(), RuleError> {
        let parse = |text| Rule::parse(AsRef::as_ref(text), &self.0.kinds);
        let new: Vec<_> = texts.iter().map(parse).collect::<Result<_, _>>()?;
        self.change(|rules| {
            if rules.len() + new.len() > MAX_RULES {
                return Err(RuleError::TooMany(MAX_RULES));
            }
            rules.extend(new);
            Ok(())
        })
    }

    /// Removes the rules for the kinds in `names`, or all if there are no names.
    pub fn clear(&self, names: &[&str]) -> Result<(), RuleError> {
        for name in names {
            find("fault", name, &self.0.kinds, |kind| kind.name)?;
        }
        let stays = |rule: &Rule| !names.is_empty() && !names.contains(&rule.kind.name);
        self.change(|rules| rules.retain(stays));
        Ok(())
    }

    /// Returns how often each rule has fired, and its text, in the order they were added.
    pub fn counts(&self) -> Vec<(u64, String)> {
        let rules = self.0.rules.lock();
        Vec::from_iter(rules.iter().map(|rule| (rule.fired, rule.text.clone())))
    }

    /// Tells whether any rule may yet fire. Without one, a caller can skip its preparations.
    #[inline]
    pub fn is_armed(&self) -> bool {
        self.0.armed.load(Ordering::Relaxed)
    }

    /// Offers an occasion for a kind that has no targets.
    #[inline]
    pub fn fire(&self, kind: &Kind) -> Option<Hit> {
        self.is_armed().then(|| self.offer(kind, None))?
    }

    /// Offers an occasion on `target`. Rules meet it in order, until one fires.
    #[inline]
    pub fn fire_on(&self, kind: &Kind, target: &str) -> Option<Hit> {
        self.is_armed().then(|| self.offer(kind, Some(target)))?
    }

    /// Tells whether a rule may yet fire for `kind`, on `target` or else on any.
    #[inline]
    pub fn awaits(&self, kind: &Kind, target: Option<&str>) -> bool {
        self.any(|rule| rule.awaits(kind, target))
    }

    /// Tells whether a rule for `kind` is past its `after` and short of its `count`.
    #[inline]
    pub fn holds(&self, kind: &Kind) -> bool {
        self.any(|rule| rule.awaits(kind, None) && rule.has_begun())
    }

    #[inline]
    pub(crate) fn any(&self, test: impl Fn(&Rule) -> bool) -> bool {
        self.is_armed() && self.0.rules.lock().iter().any(test)
    }

    #[cold]
    fn offer(&self, kind: &Kind, target: Option<&str>) -> Option<Hit> {
        self.change(|rules| {
            let mut waiting = rules.iter_mut().filter(|rule| rule.awaits(kind, target));
            waiting.find_map(|rule| rule.meet(target).inspect(|_| debug!("fault {}", rule.text)))
        })
    }

    fn change<R>(&self, change: impl FnOnce(&mut Vec<Rule>) -> R) -> R {
        let mut rules = self.0.rules.lock();
        let result = change(&mut rules);
        let armed = !rules.iter().all(Rule::is_spent);
        self.0.armed.store(armed, Ordering::Relaxed);
        result
    }
}
