use holdpoint_codec::{CodecError, Decoder, Encoder};
use holdpoint_state_files::record::Head;

use super::cell::{Cell, ItemReader};
use crate::spec::Data;

pub struct ValueCell<V>(pub V);

impl<V: Data> Cell for ValueCell<V> {
    type Item = V;
    const PATCHES: bool = false;

    #[inline]
    fn write(&self, encoder: &mut Encoder<'_>, _: bool) -> Result<(), CodecError> {
        encoder.put(&self.0)
    }

    #[inline]
    fn read(
        _: Head,
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, V>,
    ) -> Result<Self, CodecError> {
        items.item(decoder).map(Self)
    }
}
