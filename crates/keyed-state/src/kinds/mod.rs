//! The kinds of state: the handles through which they are used.

mod items;
mod list;
mod map;
mod timers;
mod value;

pub use list::ListState;
pub use map::MapState;
pub use timers::Timer;
pub(crate) use timers::times_of;
pub use value::ValueState;

/// What derives would give a handle, without their bounds on its types.
macro_rules! handle_traits {
    ($name:ident<$($parameter:ident),*>) => {
        impl<$($parameter),*> Clone for $name<$($parameter),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($parameter),*> Copy for $name<$($parameter),*> {}

        impl<$($parameter),*> std::fmt::Debug for $name<$($parameter),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.table).finish()
            }
        }
    };
}
use handle_traits;
