"""The fields of a flow in files of format 1, which stored its bytes without naming them."""

from fedids.sidecar.base.arrays import Layout

FLOW_LAYOUT_1: Layout = [
    ("start", "<i8", ()),
    ("flow_id", "<u8", ()),
    ("tag", "<i8", ()),
    *((name, "<u8", (2,)) for name in ("src", "dest")),
    *((name, "<i8", ()) for name in ("bytes_ts", "bytes_tc")),
    *((name, "<u4", ()) for name in ("pkts_ts", "pkts_tc", "age")),
    *((name, "<u2", ()) for name in ("src_port", "dest_port")),
    *((name, "u1", ()) for name in ("proto", "app", "flags_ts", "flags_tc", "icmp_type", "icmp_code")),
    ("failed_logins", "<u2", ()),
]
