-- name: deliveries
-- Up to Android 10 the only slice for an event is asynchronous, and lacks the event's time.
WITH slices AS MATERIALIZED (SELECT ts, dur, name, track_id FROM slice WHERE name GLOB 'deliverInputEvent*' AND dur > 0)
SELECT ts, dur, name, utid FROM slices CROSS JOIN $lanes USING (track_id)
UNION ALL
SELECT ts, dur, s.name, main_utid FROM slices s CROSS JOIN process_track t ON t.id = track_id CROSS JOIN $apps USING (upid)
WHERE NOT EXISTS (SELECT 1 FROM slices CROSS JOIN $lanes USING (track_id))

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
  FROM $bounds b CROSS JOIN $deliveries s CROSS JOIN $threads t USING (utid)
  WHERE t.chosen AND s.ts < b.end_ts AND s.ts + s.dur > b.start_ts
)
