description: What happened in the trace, in order - launches, scrolls, taps, app switches, jank, ANRs, screen changes.
scene: general

tables:
  launch_scenes:
    title: {en: Launches, zh: 启动}
    requires: [launch_events]
    limit: 500
    columns: &scene {type: text, start_ts: timestamp, end_ts: timestamp, duration_ms: ms, package: text}
