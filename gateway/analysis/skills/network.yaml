description: Network traffic by app.
scene: network
requires: [traffic]

tables:
  traffic:
    title: {en: Traffic by app, zh: 各应用的流量}
    limit: 10
    columns: {package: text, bytes: B, received: B, sent: B, packets: number, interfaces: text, start_ts: timestamp, end_ts: timestamp}
  headline:
    title: {en: Bytes by app, zh: 各应用的字节数}
    limit: 10
    columns: {package: text, received: B, sent: B, packets: number}

rules:
  - table: traffic
    limit: 3
    id: "{package}"
    cause: traffic
    title: {en: "{package} moved {bytes} bytes over the network", zh: "{package} 的网络流量为 {bytes} 字节"}
    description:
      - en: "It received {received} bytes and sent {sent} bytes, in {packets} packets[ on {interfaces}]. Packets do not show how long a request took."
        zh: "接收 {received} 字节，发送 {sent} 字节，共 {packets} 个包[，网卡是 {interfaces}]。数据包无法反映请求耗时。"
