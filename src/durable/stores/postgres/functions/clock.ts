import { clockStrideMs } from "../../steady-clock.ts";

const reading = `SELECT * INTO v_clock FROM @schema@.clock WHERE id = 1;
  v_steady := @schema@.now_ms() + v_clock.skew_ms;
  IF v_steady < v_clock.seen_at THEN v_steady := v_clock.seen_at + ${clockStrideMs}; END IF;`;

/** The clock that ../../steady-clock.ts describes. */
export const clock = `
-- Reports call it too, so it names its schema.
CREATE FUNCTION steady_ms() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  v_clock record;
  v_steady bigint;
BEGIN
  ${reading}
  RETURN v_steady;
END $$;

-- The same, for a writer. It never waits: whoever has the row locked is storing the time already.
CREATE FUNCTION tick() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  v_clock record;
  v_now bigint;
  v_steady bigint;
BEGIN
  ${reading}
  IF v_steady < v_clock.seen_at + ${clockStrideMs} THEN RETURN v_steady; END IF;
  PERFORM FROM clock WHERE id = 1 AND v_steady >= seen_at + ${clockStrideMs} FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN RETURN v_steady; END IF;
  v_now := now_ms();
  UPDATE clock SET seen_at = v_steady, skew_ms = greatest(skew_ms, v_steady - v_now),
    leapt_ms = leapt_ms + greatest(0, v_steady - greatest(v_now + skew_ms, seen_at)) WHERE id = 1;
  RETURN v_steady;
END $$;

CREATE FUNCTION rate_ms() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  RETURN (SELECT greatest(now_ms() + skew_ms, seen_at) - leapt_ms FROM clock WHERE id = 1);
END $$;
`;
