description: Energy by power rail, battery counters, wakelocks and suspend.
scene: power
requires: [power_events]
wants: [rails]

tables:
  rails:
    title: {en: Energy by rail, zh: 各电源轨的能耗}
    columns: {rail: text, energy_mj: mJ, power_mw: mW, share_pct: "%"}
  wakelocks:
    title: {en: Wakelocks by time held, zh: 按持有时间排序的唤醒锁}
    limit: 10
    columns: {wakelock: text, held_ms: ms, share_pct: "%", severity: text}
  suspends:
    title: {en: Suspend, zh: 系统休眠}
    requires: [suspend_events]
    columns: {suspends: number, suspended_ms: ms, span_ms: ms}
  battery:
    title: {en: Battery counters, zh: 电池计数器}
    columns: {counter: text, first: number, mean: number, last: number, readings: number}
  headline:
    title: {en: All rails together, zh: 所有电源轨合计}
    columns: {energy_mj: mJ, power_mw: mW, rails: number}

rules:
  - table: rails
    id: "rail:{rail}"
    cause: power_rail
    see: [headline, battery]
    title: {en: "The rail {rail} used the most energy: {energy_mj} mJ", zh: "电源轨 {rail} 的能耗最高：{energy_mj} mJ"}
    description:
      - en: "That is {power_mw} mW on average, and {share_pct}% of all rails. Rails measure the whole device, not one app."
        zh: "平均 {power_mw} mW，占全部电源轨的 {share_pct}%。电源轨测量的是整机，而非单个应用。"
  - table: wakelocks
    id: "wakelock:{wakelock}"
    cause: wakelock
    severity: "{severity}"
    explained: held_ms
    title: {en: "The wakelock {wakelock} was held longest: {held_ms} ms", zh: "唤醒锁 {wakelock} 的持有时间最长：{held_ms} ms"}
    description: [{en: "That is {share_pct}% of the time.", zh: "占总时间的 {share_pct}%。"}]
    advice: [{en: "Release it when its work is done, and give it a timeout.", zh: 工作完成后立即释放，并设置超时。}]
  - table: suspends
    id: suspend
    cause: suspend
    title: {en: "The device was suspended for {suspended_ms} ms of {span_ms} ms", zh: "{span_ms} ms 中，设备休眠了 {suspended_ms} ms"}
    description: [{en: "Suspends: {suspends}.", zh: "共休眠 {suspends} 次。"}]
  - table: battery
    id: "battery:{counter}"
    cause: battery
    title: {en: "The battery's {counter} went from {first} to {last}", zh: "电池的 {counter} 从 {first} 变为 {last}"}
    description: [{en: A device on USB power charges as it is measured., zh: 连接 USB 时，设备会边测量边充电。}]
