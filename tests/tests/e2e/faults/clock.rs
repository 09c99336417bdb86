//! A clock that jumps, as it does when a laptop wakes.

use longhaul_sim::RequestPurpose;

use super::*;
use crate::common::*;

const CONVERSATIONS: usize = 3;

/// Conversations that have just paused, and are worth keeping warm.
fn paused_conversations() -> Proxy {
    let proxy = Proxy::with_config(
        "cache.keep_warm = true\nprune.enabled = false\ncompact.enabled = false",
    );
    for number in 0..CONVERSATIONS {
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.user(&format!("This is task {number}."));
        lint_files(&mut agent, 0..10);
    }
    proxy
}

fn keep_warm_calls(proxy: &Proxy) -> usize {
    proxy.provider.records_of(RequestPurpose::Ping).len()
}

fn jump_to(proxy: &Proxy, unix_seconds: u64) -> Option<u64> {
    proxy.provider.set_now(unix_seconds);
    proxy.settle()
}

#[test]
fn waking_after_the_cache_has_expired_makes_no_keep_warm_call() {
    let proxy = paused_conversations();
    proxy.advance(300);
    assert_eq!(
        keep_warm_calls(&proxy),
        CONVERSATIONS,
        "without a jump, each is kept warm"
    );

    assert_eq!(jump_to(&proxy, proxy.provider.now() + 8 * 3600), None);
    proxy.advance(3600);
    assert_eq!(keep_warm_calls(&proxy), CONVERSATIONS);
}

#[test]
fn a_clock_that_goes_back_and_returns_repeats_no_call() {
    let proxy = paused_conversations();
    proxy.advance(300);
    let now = proxy.provider.now();
    let calls = keep_warm_calls(&proxy);
    assert!(calls > 0);
    jump_to(&proxy, now - 86_400);
    proxy.advance_to(now);
    assert_eq!(keep_warm_calls(&proxy), calls);
}
