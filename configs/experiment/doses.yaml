# @package _global_
defaults:
  - /schema/doses
