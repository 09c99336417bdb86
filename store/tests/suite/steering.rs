use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn steering_is_kept_beside_the_controls_is_copied_and_goes_with_its_conversation() {
    let (fixture, other, id) = (Fixture::new(), Fixture::new(), ConversationId(1));
    let tenant = &fixture.tenant;
    tenant
        .write(&[Record::Conversation(Conversation {
            run: Some("a-run".into()),
            ..conversation(1)
        })])
        .unwrap();
    for _ in 0..2 {
        tenant
            .update_steering(id, |before| Ok(before.unwrap_or_default() + "1"))
            .unwrap();
        tenant
            .update_controls(id, |controls| controls.paused = true)
            .unwrap();
    }
    tenant.discard_summaries(id, 0).unwrap();
    let standing = tenant.conversation_state(id).unwrap();
    assert!(standing.controls.paused && standing.steering.as_deref() == Some("11"));

    fixture.store.copy_to(&other.store).unwrap();
    assert_eq!(
        other.tenant.steering_in_run("a-run").unwrap(),
        [(id, "11".to_owned())]
    );
    tenant.forget(id).unwrap();
    assert_eq!(tenant.conversation_state(id).unwrap().steering, None);
}
