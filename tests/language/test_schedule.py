from earmark.language.schedule import Schedule, Window


def test_a_caller_who_is_kept_waiting_is_scored_on_all_that_they_said():
    schedule = Schedule(refresh_seconds=5)
    schedule.note(Window(0, 20), is_settled=True)
    assert schedule.next_window(38, urgent=True, is_decided=False) == Window(0, 38)
    assert schedule.next_window(38, urgent=True, is_decided=True) == Window(8, 38)
