id: pending01
master: 127.0.0.1:24506
ssl: false
acceptance_wait_time: 1
grains: {strait_signed: straitsig1.eyJ6b25lIjoic291dGgifQ.4952204950.aiNcEU3xQ0q6DbzRgMEORnaPl8CvHNvKPqonQX9VHjo}
