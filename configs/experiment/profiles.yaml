# @package _global_
defaults:
  - /schema/profiles
