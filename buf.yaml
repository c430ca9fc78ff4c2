version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
breaking:
  use:
    - FILE
    - FIELD_NO_DELETE_UNLESS_NUMBER_RESERVED
  # No client sees these. What is stored must still parse, so a deleted field's number stays reserved.
  ignore_only:
    FIELD_NO_DELETE: [proto/orrery/gnn, proto/orrery/store]
    MESSAGE_NO_DELETE: [proto/orrery/gnn]
