-- name: input_events
-- Input as each app received it. The event's own time is on the monotonic clock, which stops in suspend.
-- If the trace cannot convert between the clocks, that time is believed only where some event arrived promptly.
SELECT upid, utid, package, ts, end_ts,
  iif(age BETWEEN 0 AND 30e9 AND (min(age) OVER () BETWEEN 0 AND 50e6
        OR EXISTS (SELECT 1 FROM clock_snapshot WHERE clock_id = 3)),
      age, NULL) AS age
FROM (
  SELECT upid, utid, process AS package, s.ts, s.ts + s.dur AS end_ts,
    iif(EXISTS (SELECT 1 FROM clock_snapshot WHERE clock_id = 3), to_monotonic(s.ts), s.ts)
      - CAST(regexp_extract(s.name, 'eventTimeNano=(\d+)') AS INT) AS age
  FROM $bounds b CROSS JOIN slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid)
  WHERE s.name GLOB 'deliverInputEvent*' AND s.dur > 0 AND t.chosen AND s.ts < b.end_ts AND s.ts + s.dur > b.start_ts
)
