# The instance profiles that cluster.yaml names, as a CloudFormation template.
# docs/guides/cluster.md has the steps. It has not been deployed on AWS.
AWSTemplateFormatVersion: "2010-09-09"
Description: The roles of the head and the workers of a turnnat-ray cluster.
Parameters:
  Bucket:
    Type: String
    Description: The bucket with the recordings.
  ResultsPrefix:
    Type: String
    Default: results
    Description: The only folder of that bucket that the nodes may change.
  ClusterName:
    Type: String
    Default: turnnat
    Description: The cluster_name in cluster.yaml. The head may end only this cluster's instances.

Resources:
  BucketPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket"]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}"}
          - Effect: Allow
            Action: ["s3:GetObject"]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}/*"}
          - Effect: Allow
            Action: ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}/${ResultsPrefix}/*"}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: ["sts:AssumeRole"]}
      ManagedPolicyArns: [{Ref: BucketPolicy}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: ["sts:AssumeRole"]}
      ManagedPolicyArns: [{Ref: BucketPolicy}]
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:DescribeInstances"]
                Resource: "*"
              # A new instance must carry the cluster's tag. What it is made of carries none.
              - Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:instance/*"}
                Condition:
                  StringEquals: {"aws:RequestTag/ray-cluster-name": {Ref: ClusterName}}
              - Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource:
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:*::image/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:key-pair/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:network-interface/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:security-group/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:spot-instances-request/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:subnet/*"}
                  - {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:volume/*"}
              - Effect: Allow
                Action: ["ec2:CreateTags"]
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:instance/*"}
                Condition:
                  StringEquals: {"ec2:CreateAction": RunInstances}
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:*:*:instance/*"}
                Condition:
                  StringEquals: {"aws:ResourceTag/ray-cluster-name": {Ref: ClusterName}}
              - Effect: Allow
                Action: ["iam:PassRole"]
                Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
                Condition:
                  StringEquals: {"iam:PassedToService": ec2.amazonaws.com}
              # An account's first spot instance needs this.
              - Effect: Allow
                Action: ["iam:CreateServiceLinkedRole"]
                Resource: "*"
                Condition:
                  StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: {"Fn::Sub": "${ClusterName}-worker"}
      Roles: [{Ref: WorkerRole}]

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: {"Fn::Sub": "${ClusterName}-head"}
      Roles: [{Ref: HeadRole}]
