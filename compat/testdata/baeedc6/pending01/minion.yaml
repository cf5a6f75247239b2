id: pending01
master: 127.0.0.1:24506
ssl: false
acceptance_wait_time: 1
grains: {strait_signed: straitsig1.eyJ6b25lIjoic291dGgifQ.4952204910.7i8RWR_CDYQqAgncyBY9o6Rtgg47oqZOnMA4tOFSDe8}
