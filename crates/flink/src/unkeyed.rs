//! Reads one subtask's share of an operator's list, or its copy of broadcast state.

use crate::entry::{Entry, Namespace};
use crate::error::Error;
use crate::folder::Folder;
use crate::header::Layout;
use crate::metadata::UnkeyedState;
use crate::stream::Stream;

pub(crate) struct UnkeyedReader {
    stream: Stream,
    name: String,
    items: usize,
    read: usize,
}

impl UnkeyedReader {
    pub(crate) fn open(
        folder: &Folder,
        state: &UnkeyedState,
        is_compressed: bool,
        is_broadcast: bool,
    ) -> Result<Self, Error> {
        let mut stream = folder.stream(&state.extent, is_compressed)?;
        let items =
            if is_broadcast { stream.parse(|input| input.count()) } else { Ok(state.items) };
        let items = items.map_err(|error| error.in_state(&state.name))?;
        Ok(Self { stream, name: state.name.clone(), items, read: 0 })
    }

    pub(crate) fn items(&self) -> usize {
        self.items
    }

    pub(crate) fn next(
        &mut self,
        layout: &Layout,
        state: usize,
        subtask: u32,
    ) -> Result<Option<Entry>, Error> {
        if self.read == self.items {
            return self.stream.end().map(|()| None).map_err(|error| error.in_state(&self.name));
        }
        let item = self.stream.parse(|input| {
            let map_key = layout.map_key.as_ref().map(|key| key.read(input)).transpose()?;
            Ok((map_key, layout.value.read(input)?))
        });
        let (map_key, value) = item.map_err(|error| error.in_state(&self.name))?;
        self.read += 1;
        let (key, namespace, is_first) = (None, Namespace::None, self.read == 1);
        Ok(Some(Entry {
            state,
            subtask,
            key,
            namespace,
            map_key,
            value,
            last_access: None,
            is_first,
        }))
    }
}
