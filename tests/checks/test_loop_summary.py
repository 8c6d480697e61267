"""A few rounds may stand for a long loop only if its flags alternate."""

from kernel_text import function, outcome

SET, WAIT = (f"pto.{verb}_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]\n" for verb in ("set", "wait"))


def codes(body):
    loop = f"%trips = arith.constant 2000 : index\nscf.for %i = %c0 to %trips step %c1 {{\n{body}}}"
    return {finding.code for finding in outcome(function(loop, kind="vector"), check=True).findings}


def test_a_long_loop_whose_flags_alternate_is_clean():
    assert codes(SET + WAIT) == set()


def test_a_flag_that_is_set_twice_in_each_round_of_a_long_loop_is_reported():
    assert codes(SET + SET + WAIT + WAIT) == {"flag-set-twice"}
