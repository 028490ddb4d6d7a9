# @package _global_
defaults:
  - /schema/count
