# @package _global_
defaults:
  - /schema/plates
