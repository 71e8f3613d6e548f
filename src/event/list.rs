//! Stores a `SmallVec` as a `Vec` is stored.

use minicbor::decode::{self, Decode, Decoder};
use minicbor::encode::{self, Encode, Encoder};
use smallvec::SmallVec;

pub fn encode<C, T: Encode<C>, W: encode::Write>(
    list: &[T],
    encoder: &mut Encoder<W>,
    context: &mut C,
) -> Result<(), encode::Error<W::Error>> {
    list.encode(encoder, context)
}

pub fn decode<'b, C, T: Decode<'b, C>, const N: usize>(
    decoder: &mut Decoder<'b>,
    context: &mut C,
) -> Result<SmallVec<[T; N]>, decode::Error> {
    decoder.array_iter_with(context)?.collect()
}
