pub mod codec;
pub static STATS: std::sync::Mutex<[usize; 16]> = std::sync::Mutex::new([0; 16]);
pub fn stat(v: &[usize]) { let mut s = STATS.lock().unwrap(); for (a, b) in s.iter_mut().zip(v) { *a += b; } }
