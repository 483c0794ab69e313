from earmark.language.schedule import Schedule, Window


def test_a_caller_who_is_kept_waiting_is_scored_on_all_that_they_said():
    schedule = Schedule(refresh_seconds=5)
    schedule.note(Window(0, 20), is_settled=True)
    assert schedule.next_window(38, urgent=True, is_decided=False) == Window(0, 38)
    assert schedule.next_window(38, urgent=True, is_decided=True) == Window(8, 38)


def lengths_scored(schedule, until, **note):
    windows = []
    for now in range(schedule.start + 5, until + 1, 5):
        if window := schedule.next_window(now, urgent=False, is_decided=False):
            schedule.note(window, is_settled=False, **note)
            windows.append(now - schedule.start)
    return windows


def test_a_decision_that_is_far_off_gets_fewer_windows_but_always_the_usual_one():
    assert lengths_scored(Schedule(5), 40) == [10, 15, 20, 25, 30, 40]
    assert lengths_scored(Schedule(5), 40, is_far=True) == [10, 20, 30, 40]
    (schedule := Schedule(5)).note(Window(0, 13), is_settled=False, is_far=True)
    assert lengths_scored(schedule, 30, is_far=True) == [20, 30]


def test_a_returning_voice_is_only_checked():
    (schedule := Schedule(5)).restart(100, is_known=True)
    assert lengths_scored(schedule, 120) == [20]
