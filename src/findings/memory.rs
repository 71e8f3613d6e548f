//! Stores each detector's memory apart from the rest, in MessagePack with named fields. A build
//! that cannot read it starts that detector afresh, and keeps the others' memory.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

pub fn serialize<T: Serialize, S: Serializer>(memory: &T, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bytes(&rmp_serde::to_vec_named(memory).map_err(ser::Error::custom)?)
}

pub fn deserialize<'de, T, D>(stored: D) -> Result<T, D::Error>
where
    T: DeserializeOwned + Default,
    D: Deserializer<'de>,
{
    Ok(rmp_serde::from_slice(<&[u8]>::deserialize(stored)?).unwrap_or_default())
}
