use std::collections::BTreeMap;

use crate::{CheckpointId, FileHandle};

/// A node's index.
pub(crate) type Slot = u32;

#[derive(Debug)]
struct Node {
    /// `None` for the head of a ring, and for a free node.
    file: Option<FileHandle>,
    last_use: CheckpointId,
    previous: Slot,
    next: Slot,
}

/// The files, in one ring for each last use.
///
/// Moving a file to a later ring costs a few stores, and a release walks only the rings that it
/// empties. A ring keeps the order of registration, which is the order of release too.
#[derive(Debug, Default)]
pub(crate) struct LastUses {
    nodes: Vec<Node>,
    free: Vec<Slot>,
    rings: BTreeMap<CheckpointId, Slot>,
}

impl LastUses {
    /// The head of the ring of `id`.
    pub(crate) fn ring(&mut self, id: CheckpointId) -> Slot {
        if let Some(&head) = self.rings.get(&id) {
            return head;
        }
        let head = self.allocate(None, id);
        self.rings.insert(id, head);
        head
    }

    pub(crate) fn insert(&mut self, ring: Slot, file: FileHandle) -> Slot {
        let slot = self.allocate(Some(file), self.node(ring).last_use);
        self.append(ring, slot, slot);
        slot
    }

    /// Moves a file to `ring` unless its last use is as late. Returns the slot that followed it.
    #[inline]
    pub(crate) fn touch(&mut self, ring: Slot, slot: Slot) -> Slot {
        let id = self.node(ring).last_use;
        let Node { last_use, previous, next, .. } = *self.node(slot);
        if last_use < id {
            self.node_mut(previous).next = next;
            self.node_mut(next).previous = previous;
            self.node_mut(slot).last_use = id;
            self.append(ring, slot, slot);
        }
        next
    }

    /// As [`touch`](Self::touch) for the files from `first` on, for as long as `is_next` accepts them.
    /// They move in one piece. Returns the slot at which it stopped.
    #[inline]
    pub(crate) fn touch_while(
        &mut self,
        ring: Slot,
        first: Slot,
        mut is_next: impl FnMut(&FileHandle) -> bool,
    ) -> Slot {
        let (id, Node { last_use, previous, .. }) = (self.node(ring).last_use, self.node(first));
        let (moves, before, mut slot) = (*last_use < id, *previous, first);
        while let Node { file: Some(file), last_use, next, .. } = self.node_mut(slot)
            && is_next(file)
        {
            if moves {
                *last_use = id;
            }
            slot = *next;
        }
        if moves && slot != first {
            let last = std::mem::replace(&mut self.node_mut(slot).previous, before);
            self.node_mut(before).next = slot;
            self.append(ring, first, last);
        }
        slot
    }

    fn file(&self, slot: Slot) -> Option<&FileHandle> {
        self.node(slot).file.as_ref()
    }

    pub(crate) fn last_use(&self, slot: Slot) -> CheckpointId {
        self.node(slot).last_use
    }

    pub(crate) fn last_used_by(&self, chosen: impl Fn(CheckpointId) -> bool) -> Vec<FileHandle> {
        let heads = self.rings.iter().filter(|(id, _)| chosen(**id));
        let slots = heads.flat_map(|(_, &head)| self.members(head));
        slots.filter_map(|slot| self.file(slot).cloned()).collect()
    }

    pub(crate) fn remove_below(&mut self, bound: CheckpointId) -> Vec<FileHandle> {
        let mut files = Vec::new();
        while let Some(ring) = self.rings.first_entry().filter(|ring| *ring.key() < bound) {
            let head = ring.remove();
            let slots: Vec<_> = self.members(head).chain([head]).collect();
            files.extend(slots.iter().filter_map(|&slot| self.node_mut(slot).file.take()));
            // Reversed, so that new files take the slots in their old order and stay near their
            // neighbours.
            self.free.extend(slots.iter().rev());
        }
        files
    }

    fn members(&self, head: Slot) -> impl Iterator<Item = Slot> {
        let after = move |&slot: &Slot| Some(self.node(slot).next).filter(|&next| next != head);
        std::iter::successors(after(&head), after)
    }

    fn allocate(&mut self, file: Option<FileHandle>, last_use: CheckpointId) -> Slot {
        let fresh = || Slot::try_from(self.nodes.len()).expect("memory ends before 2^32 files");
        let slot = self.free.pop().unwrap_or_else(fresh);
        let node = Node { file, last_use, previous: slot, next: slot };
        match self.nodes.get_mut(slot as usize) {
            Some(free) => *free = node,
            None => self.nodes.push(node),
        }
        slot
    }

    #[inline]
    fn append(&mut self, ring: Slot, first: Slot, last: Slot) {
        let before = std::mem::replace(&mut self.node_mut(ring).previous, last);
        self.node_mut(before).next = first;
        self.node_mut(first).previous = before;
        self.node_mut(last).next = ring;
    }

    #[inline]
    fn node(&self, slot: Slot) -> &Node {
        &self.nodes[slot as usize]
    }

    #[inline]
    fn node_mut(&mut self, slot: Slot) -> &mut Node {
        &mut self.nodes[slot as usize]
    }
}
