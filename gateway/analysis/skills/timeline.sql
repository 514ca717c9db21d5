-- name: launch_scenes
SELECT iif(startup_type = 'unknown', 'app', startup_type) || '_start' AS type, start_ts, end_ts, launch_ms AS duration_ms, package
FROM $launches ORDER BY start_ts
